import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.UncheckedIOException;
import java.lang.reflect.Method;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.HashMap;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.IHMSHandler;
import org.apache.hadoop.hive.metastore.RetryingHMSHandler;
import org.apache.hadoop.hive.metastore.api.MetaException;
import org.apache.hadoop.hive.metastore.conf.MetastoreConf;
import org.apache.hadoop.hive.metastore.security.HadoopThriftAuthBridge;
import org.apache.hadoop.security.UserGroupInformation;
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
  private static final String DATABASE = "jdbc:derby:memory:metastore;create=true";
  private static final Map<TableIdentifier, Table> held = new HashMap<>();
  private static Lake lake;
  private static long nextId;
  private static Transaction transaction;

  public static void main(String[] args) {
    PrintStream answers = System.out;
    System.setOut(System.err); // Hive prints there too
    Thread.setDefaultUncaughtExceptionHandler((thread, failure) -> fail(failure));
    try {
      lake = Lake.create(Path.of(args[0]));
      int port = Integer.parseInt(args[1]);
      Map<String, String> security = args.length > 2 ? logIn(args[2], args[3]) : Map.of();
      serve(port, security);
      HiveCatalog catalog = connect(port, security);
      createTable(catalog);
      BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
      for (String request = requests.readLine(); request != null; request = requests.readLine()) {
        try {
          answers.println(answer(catalog, request.split(" ", 3)));
        } catch (RuntimeException refusal) {
          refusal.printStackTrace();
          answers.println("error: " + refusal.toString().replace('\n', ' '));
        }
      }
    } catch (Exception e) {
      fail(e);
    }
    Runtime.getRuntime().halt(0);
  }

  private static String answer(HiveCatalog catalog, String[] words) throws IOException {
    TableIdentifier name = TableIdentifier.of("db", words[1]);
    if (words[0].equals("register")) catalog.registerTable(name, words[2]);
    Table table = held.containsKey(name) ? held.get(name) : catalog.loadTable(name);
    switch (words[0]) {
      case "hold" -> held.put(name, table);
      case "release" -> held.remove(name);
      case "read" -> {
        return read(table);
      }
      case "append" -> {
        for (int commits = Integer.parseInt(words[2]); commits > 0; commits--) append(table);
      }
      case "begin" -> {
        transaction = table.newTransaction();
        append(transaction.table());
      }
      case "end" -> transaction.commitTransaction();
      case "touch" -> table.newAppend().commit();
      default -> {}
    }
    return ((BaseTable) table).operations().refresh().metadataFileLocation();
  }

  private static String read(Table table) throws IOException {
    long count = 0;
    long sum = 0;
    try (var rows = lake.scan((BaseTable) table, table.currentSnapshot().snapshotId()).select("id").build()) {
      for (Record row : rows) {
        count++;
        sum += ((Number) row.getField("id")).longValue();
      }
    }
    return count + " " + sum;
  }

  /** Hive's schema tool would make these, with the rest of the transaction tables. */
  private static void createLockTables() throws SQLException {
    try (Connection connection = DriverManager.getConnection(DATABASE);
        Statement sql = connection.createStatement()) {
      sql.execute(
          """
          CREATE TABLE TXNS (TXN_ID bigint PRIMARY KEY, TXN_STATE char(1), TXN_STARTED bigint,
            TXN_LAST_HEARTBEAT bigint, TXN_TYPE integer)""");
      sql.execute(
          """
          CREATE TABLE HIVE_LOCKS (HL_LOCK_EXT_ID bigint NOT NULL, HL_LOCK_INT_ID bigint NOT NULL, HL_TXNID bigint,
            HL_DB varchar(128), HL_TABLE varchar(256), HL_PARTITION varchar(767), HL_LOCK_STATE char(1),
            HL_LOCK_TYPE char(1), HL_LAST_HEARTBEAT bigint, HL_ACQUIRED_AT bigint, HL_USER varchar(128),
            HL_HOST varchar(128), HL_HEARTBEAT_COUNT integer, HL_AGENT_INFO varchar(128), HL_BLOCKEDBY_EXT_ID bigint,
            HL_BLOCKEDBY_INT_ID bigint, PRIMARY KEY (HL_LOCK_EXT_ID, HL_LOCK_INT_ID))""");
      sql.execute("CREATE TABLE NEXT_LOCK_ID (NL_NEXT bigint NOT NULL)");
      sql.execute("INSERT INTO NEXT_LOCK_ID VALUES (1)");
      sql.execute(
          """
          CREATE TABLE AUX_TABLE (MT_KEY1 varchar(128) NOT NULL, MT_KEY2 bigint NOT NULL, MT_COMMENT varchar(255),
            PRIMARY KEY (MT_KEY1, MT_KEY2))""");
    }
  }

  private static void fail(Throwable failure) {
    failure.printStackTrace();
    Runtime.getRuntime().halt(1);
  }

  /** Logs this process in, as both the server and its client, and returns the settings that they then need. */
  private static Map<String, String> logIn(String principal, String keytab) throws IOException {
    Map<String, String> settings =
        Map.of(
            "hadoop.security.authentication", "kerberos",
            "hive.metastore.sasl.enabled", "true",
            "hive.metastore.kerberos.principal", principal,
            "hive.metastore.kerberos.keytab.file", keytab);
    Configuration conf = new Configuration();
    settings.forEach(conf::set);
    UserGroupInformation.setConfiguration(conf);
    UserGroupInformation.loginUserFromKeytab(principal, keytab);
    return settings;
  }

  private static void serve(int port, Map<String, String> security) throws InterruptedException, SQLException {
    System.setProperty("derby.stream.error.file", lake.root.resolve("derby.log").toString());
    createLockTables();
    Configuration conf = MetastoreConf.newMetastoreConf();
    security.forEach(conf::set);
    conf.set("metastore.thrift.bind.host", HOST);
    conf.set("metastore.warehouse.dir", "file:" + lake.root.resolve("managed"));
    conf.set("metastore.warehouse.external.dir", "file:" + lake.root.resolve("warehouse"));
    conf.set("javax.jdo.option.ConnectionURL", DATABASE);
    conf.set("metastore.hmshandler.proxy", OneCallAtATime.class.getName());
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

  private static HiveCatalog connect(int port, Map<String, String> security) {
    HiveCatalog catalog = new HiveCatalog();
    Configuration conf = new Configuration();
    security.forEach(conf::set);
    catalog.setConf(conf);
    catalog.initialize(
        "hive",
        Map.of(
            "uri", "thrift://" + HOST + ":" + port,
            "warehouse", "file:" + lake.root.resolve("warehouse"),
            "encryption.kms-impl", Kms.class.getName()));
    return catalog;
  }

  private static void createTable(HiveCatalog catalog) {
    catalog.createNamespace(Namespace.of("db"));
    TableIdentifier name = TableIdentifier.of("db", "events");
    catalog.createTable(
        name,
        new Schema(Types.NestedField.required(1, "id", Types.LongType.get())),
        PartitionSpec.unpartitioned(),
        Map.of("format-version", "3", "commit.retry.num-retries", "50", "commit.retry.max-wait-ms", "200",
            "encryption.key-id", Lake.MASTER_KEY_ID));
  }

  private static void append(Table table) throws IOException {
    var file = OutputFileFactory.builderFor(table, 0, 0).format(FileFormat.AVRO).build().newOutputFile();
    DataWriter<Record> writer =
        Avro.writeData(file)
            .forTable(table)
            .withKeyMetadata(file.keyMetadata())
            .createWriterFunc(org.apache.iceberg.data.avro.DataWriter::create)
            .build();
    try (writer) {
      for (int row = 0; row < ROWS_PER_COMMIT; row++) {
        writer.write(GenericRecord.create(table.schema()).copy("id", nextId++));
      }
    }
    table.newAppend().appendFile(writer.toDataFile()).commit();
  }

  /** On Derby, calls that overlap deadlock. Hive's locks still decide between the calls of different writers. */
  public static final class OneCallAtATime extends RetryingHMSHandler {
    public OneCallAtATime(Configuration conf, IHMSHandler handler, boolean local) throws MetaException {
      super(conf, handler, local);
    }

    @Override
    public Object invoke(Object proxy, Method method, Object[] args) throws Throwable {
      synchronized (OneCallAtATime.class) {
        return super.invoke(proxy, method, args);
      }
    }
  }

  /** The lake's key file as it is at each call, in a class that the catalog can construct by its name. */
  public static final class Kms implements KeyManagementClient {
    @Override
    public ByteBuffer wrapKey(ByteBuffer key, String id) {
      return keys().wrapKey(key, id);
    }

    @Override
    public ByteBuffer unwrapKey(ByteBuffer wrapped, String id) {
      return keys().unwrapKey(wrapped, id);
    }

    private static KeyManagementClient keys() {
      try {
        return new Lake(lake.root, lake.root.resolve("keys.json")).kms;
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }

    @Override
    public void initialize(Map<String, String> properties) {}
  }
}
