import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.security.UserGroupInformation;

/** One namenode and one datanode on loopback. See the script `run`. */
public final class Cluster {
  public static void main(String[] args) {
    PrintStream answers = System.out;
    System.setOut(System.err);
    try {
      Configuration conf = new HdfsConfiguration();
      for (int i = 2; i < args.length; i++) {
        String[] setting = args[i].split("=", 2);
        conf.set(setting[0], setting[1]);
      }
      UserGroupInformation.setConfiguration(conf);
      MiniDFSCluster cluster =
          new MiniDFSCluster.Builder(conf, new File(args[0], "dfs")).nameNodePort(Integer.parseInt(args[1])).build();
      cluster.waitActive();
      DistributedFileSystem files = cluster.getFileSystem();
      files.setPermission(new Path("/"), FsPermission.getDirDefault());
      BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
      for (String request = requests.readLine(); request != null; request = requests.readLine()) {
        if (request.startsWith("stripe ")) stripe(files, new Path(request.split(" ")[1]));
        if (request.startsWith("snapshot ")) snapshot(files, new Path(request.split(" ")[1]));
        answers.println(cluster.getDataNodes().get(0).getXferPort());
      }
    } catch (Throwable failure) {
      failure.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
    Runtime.getRuntime().halt(0);
  }

  private static void snapshot(DistributedFileSystem files, Path folder) throws IOException {
    files.allowSnapshot(folder);
    files.createSnapshot(folder, "kept");
  }

  /** The file is empty, since one datanode cannot hold a stripe. */
  private static void stripe(DistributedFileSystem files, Path path) throws IOException {
    files.mkdirs(path.getParent());
    files.setErasureCodingPolicy(path.getParent(), null);
    files.create(path).close();
  }
}
