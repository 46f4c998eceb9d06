import java.io.File;
import java.net.InetSocketAddress;
import java.util.Map;
import java.util.Scanner;
import org.apache.iceberg.Files;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.io.FileIO;
import org.apache.iceberg.io.InputFile;
import org.apache.iceberg.io.OutputFile;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.ee10.servlet.ServletHolder;
import org.eclipse.jetty.server.Server;

/** Iceberg's REST servlet on loopback, over a JdbcCatalog. See the script `run`. */
public final class RestServer {
  public static void main(String[] args) {
    try {
      JdbcCatalog catalog = new JdbcCatalog(properties -> new LocalIO(), null, true);
      catalog.initialize("rest", Map.of("uri", "jdbc:sqlite:" + args[0] + "/catalog.db", "warehouse", args[0], "clients", "1"));
      catalog.createNamespace(Namespace.of("db"));
      ServletContextHandler context = new ServletContextHandler();
      context.addServlet(new ServletHolder(new RESTCatalogServlet(new RESTCatalogAdapter(catalog))), "/*");
      Server server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[1])));
      server.setHandler(context);
      server.start();
      for (Scanner requests = new Scanner(System.in); requests.hasNextLine(); ) {
        String[] words = requests.nextLine().split(" ", 3);
        catalog.registerTable(TableIdentifier.of("db", words[1]), words[2]);
        System.out.println(words[2]);
      }
    } catch (Throwable failure) {
      failure.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
    Runtime.getRuntime().halt(0);
  }

  /** Plain paths, without Hadoop. */
  private static final class LocalIO implements FileIO {
    @Override
    public InputFile newInputFile(String path) {
      return Files.localInput(path);
    }

    @Override
    public OutputFile newOutputFile(String path) {
      return Files.localOutput(path);
    }

    @Override
    public void deleteFile(String path) {
      new File(path).delete();
    }

    @Override
    public Map<String, String> properties() {
      return Map.of();
    }
  }
}
