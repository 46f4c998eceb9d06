import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.conf.MetastoreConf;
import org.apache.hadoop.hive.metastore.security.HadoopThriftAuthBridge;
import org.apache.iceberg.*;
import org.apache.iceberg.avro.Avro;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.encryption.KeyManagementClient;
import org.apache.iceberg.hive.HiveCatalog;
import org.apache.iceberg.io.DataWriter;
import org.apache.iceberg.io.OutputFileFactory;
import org.apache.iceberg.types.Types;

/** A Hive metastore on loopback, and an encrypted table in it. See the script `run`. */
public final class Metastore {
  private static final String HOST = "127.0.0.1";
  private static final int ROWS_PER_COMMIT = 10;
  private static Lake lake;

  public static void main(String[] args) {
    PrintStream locations = System.out;
    System.setOut(System.err); // Hive prints there too
    Thread.setDefaultUncaughtExceptionHandler((thread, failure) -> fail(failure));
    try {
      lake = Lake.create(Path.of(args[0]));
      int port = Integer.parseInt(args[1]);
      serve(port);
      HiveCatalog catalog = connect(port);
      BaseTable events = createTable(catalog);
      BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
      long firstId = 0;
      for (String request = ""; request != null; request = requests.readLine()) {
        BaseTable table = events;
        if (request.isEmpty()) {
          append(table, firstId);
          firstId += ROWS_PER_COMMIT;
        } else {
          String[] words = request.split(" ", 2);
          table = (BaseTable) catalog.registerTable(TableIdentifier.of("db", words[0]), words[1]);
        }
        locations.println(table.operations().refresh().metadataFileLocation());
      }
    } catch (Exception e) {
      fail(e);
    }
    Runtime.getRuntime().halt(0);
  }

  private static void fail(Throwable failure) {
    failure.printStackTrace();
    Runtime.getRuntime().halt(1);
  }

  private static void serve(int port) throws InterruptedException {
    System.setProperty("derby.stream.error.file", lake.root.resolve("derby.log").toString());
    Configuration conf = MetastoreConf.newMetastoreConf();
    conf.set("metastore.thrift.bind.host", HOST);
    conf.set("metastore.warehouse.dir", "file:" + lake.root.resolve("managed"));
    conf.set("metastore.warehouse.external.dir", "file:" + lake.root.resolve("warehouse"));
    conf.set("javax.jdo.option.ConnectionURL", "jdbc:derby:memory:metastore;create=true");
    conf.set("datanucleus.schema.autoCreateAll", "true");
    conf.set("metastore.schema.verification", "false");
    conf.set("metastore.expression.proxy", "org.apache.hadoop.hive.metastore.DefaultPartitionExpressionProxy");
    Thread server =
        new Thread(
            () -> {
              try {
                HiveMetaStore.startMetaStore(port, HadoopThriftAuthBridge.getBridge(), conf, false, null);
              } catch (Throwable e) {
                fail(e);
              }
            });
    server.start();
    while (true) {
      try {
        new Socket(HOST, port).close();
        return;
      } catch (IOException notYet) {
        Thread.sleep(100);
      }
    }
  }

  private static HiveCatalog connect(int port) {
    Configuration conf = new Configuration();
    conf.set("iceberg.engine.hive.lock-enabled", "false"); // locks need tables that only Hive's schema tool makes
    HiveCatalog catalog = new HiveCatalog();
    catalog.setConf(conf);
    catalog.initialize(
        "hive",
        Map.of(
            "uri", "thrift://" + HOST + ":" + port,
            "warehouse", "file:" + lake.root.resolve("warehouse"),
            "encryption.kms-impl", Kms.class.getName()));
    return catalog;
  }

  private static BaseTable createTable(HiveCatalog catalog) {
    catalog.createNamespace(Namespace.of("db"));
    TableIdentifier name = TableIdentifier.of("db", "events");
    catalog.createTable(
        name,
        new Schema(Types.NestedField.required(1, "id", Types.LongType.get())),
        PartitionSpec.unpartitioned(),
        Map.of("format-version", "3", "encryption.key-id", Lake.MASTER_KEY_ID));
    return (BaseTable) catalog.loadTable(name);
  }

  private static void append(Table table, long firstId) throws IOException {
    var file = OutputFileFactory.builderFor(table, 0, 0).format(FileFormat.AVRO).build().newOutputFile();
    DataWriter<Record> writer =
        Avro.writeData(file)
            .forTable(table)
            .withKeyMetadata(file.keyMetadata())
            .createWriterFunc(org.apache.iceberg.data.avro.DataWriter::create)
            .build();
    try (writer) {
      for (long id = firstId; id < firstId + ROWS_PER_COMMIT; id++) {
        writer.write(GenericRecord.create(table.schema()).copy("id", id));
      }
    }
    table.newAppend().appendFile(writer.toDataFile()).commit();
  }

  /** The lake's key file, in a class that the catalog can construct by its name. */
  public static final class Kms implements KeyManagementClient {
    @Override
    public ByteBuffer wrapKey(ByteBuffer key, String id) {
      return lake.kms.wrapKey(key, id);
    }

    @Override
    public ByteBuffer unwrapKey(ByteBuffer wrapped, String id) {
      return lake.kms.unwrapKey(wrapped, id);
    }

    @Override
    public void initialize(Map<String, String> properties) {}
  }
}
