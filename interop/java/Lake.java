import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.lang.reflect.Method;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.SecureRandom;
import java.util.*;
import javax.crypto.Cipher;
import javax.crypto.spec.GCMParameterSpec;
import javax.crypto.spec.SecretKeySpec;
import org.apache.iceberg.*;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.encryption.*;
import org.apache.iceberg.io.*;
import org.apache.iceberg.util.ByteBuffers;

/** A local folder that stands in for the bucket s3://lake, and a file of master keys as its KMS. */
final class Lake {
  static final String BUCKET = "s3://lake/";
  static final String MASTER_KEY_ID = "test-master-key";
  /** A table property of our own. Tables without it are read as strictly as Java reads them. */
  static final String PARQUET_IN_AGS1 = "test.parquet-in-ags1";
  static final ObjectMapper JSON = new ObjectMapper();

  final Path root;
  final FileIO io;
  final KeyManagementClient kms;

  Lake(Path root, Path keysJson) throws IOException {
    this.root = root.toAbsolutePath().normalize();
    this.io = new FolderIO(this.root.toString());
    HashMap<String, byte[]> keys = new HashMap<>();
    var json = JSON.readTree(keysJson.toFile());
    json.fieldNames()
        .forEachRemaining(id -> keys.put(id, Base64.getDecoder().decode(json.get(id).asText())));
    this.kms = new KeyFileKms(keys);
  }

  /** Makes a lake in a folder that holds none yet, with a fresh master key in keys.json. */
  static Lake create(Path root) throws IOException {
    Path keys = Files.createDirectories(root).resolve("keys.json");
    byte[] key = new byte[32];
    new SecureRandom().nextBytes(key);
    writeJson(Files.createFile(keys), Map.of(MASTER_KEY_ID, Base64.getEncoder().encodeToString(key)));
    return new Lake(root, keys);
  }

  static void writeJson(Path file, Object value) throws IOException {
    Files.writeString(file, JSON.writerWithDefaultPrettyPrinter().writeValueAsString(value) + "\n");
  }

  Path path(String location) {
    return ((FolderIO) io).local(location);
  }

  String location(Path file) {
    return BUCKET + root.relativize(file.toAbsolutePath().normalize());
  }

  BaseTable createTable(String name, Schema schema, PartitionSpec spec, Map<String, String> props) {
    Ops ops = new Ops(name, null);
    ops.commit(
        null, TableMetadata.newTableMetadata(schema, spec, BUCKET + "warehouse/" + name, props));
    return new BaseTable(ops, name, report -> {});
  }

  BaseTable load(String metadataLocation) {
    return new BaseTable(new Ops("table", metadataLocation), "table", report -> {});
  }

  /**
   * Reads a snapshot with IcebergGenerics, deletes applied.
   *
   * <p>On its own IcebergGenerics fails on encrypted delete files: GenericDeleteFilter opens them by
   * location, without their keys. So, like Spark's reader, look each one up by location here.
   */
  CloseableIterable<Record> rows(BaseTable table, long snapshotId) throws IOException {
    return scan(table, snapshotId).build();
  }

  /** The scan behind rows, for callers that choose the columns. */
  IcebergGenerics.ScanBuilder scan(BaseTable table, long snapshotId) throws IOException {
    Map<String, InputFile> opened = new HashMap<>();
    try (var tasks = table.newScan().useSnapshot(snapshotId).planFiles()) {
      for (FileScanTask task : tasks) {
        task.deletes().forEach(file -> opened.put(file.location(), table.io().newInputFile(file)));
        if (table.properties().containsKey(PARQUET_IN_AGS1)) {
          opened.put(task.file().location(), readable(table.io().newInputFile(task.file())));
        }
      }
    }
    FileIO scanIO = new ScanIO(table.io(), opened);
    Table view =
        new BaseTable(table.operations(), table.name(), report -> {}) {
          @Override
          public FileIO io() {
            return scanIO;
          }
        };
    return IcebergGenerics.read(view).useSnapshot(snapshotId);
  }

  /** Java takes every Parquet file with a key for PARE. Hiding the key makes it read one inside AGS1. */
  InputFile readable(InputFile in) {
    return magic(in.location()).equals("AGS1") ? new In(in.location(), in, null) : in;
  }

  String magic(String location) {
    try (InputStream in = Files.newInputStream(path(location))) {
      return new String(in.readNBytes(4), StandardCharsets.ISO_8859_1);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Reads through the table's own IO, except for the files that are already opened. */
  private record ScanIO(FileIO table, Map<String, InputFile> opened) implements FileIO {
    @Override
    public InputFile newInputFile(String location) {
      return opened.containsKey(location) ? opened.get(location) : table.newInputFile(location);
    }

    @Override
    public InputFile newInputFile(DataFile file) {
      return opened.containsKey(file.location()) ? opened.get(file.location()) : table.newInputFile(file);
    }

    @Override
    public InputFile newInputFile(DeleteFile file) {
      return table.newInputFile(file);
    }

    @Override
    public InputFile newInputFile(ManifestFile manifest) {
      return table.newInputFile(manifest);
    }

    @Override
    public InputFile newInputFile(ManifestListFile list) {
      return table.newInputFile(list);
    }

    @Override
    public OutputFile newOutputFile(String location) {
      throw new UnsupportedOperationException("a scan does not write");
    }

    @Override
    public void deleteFile(String location) {
      throw new UnsupportedOperationException("a scan does not delete");
    }
  }

  /** Table operations whose "catalog" is one field. Keys are handled as in the Hive catalog. */
  final class Ops extends BaseMetastoreTableOperations {
    private final String name;
    private String pointer;
    private EncryptionManager manager;

    Ops(String name, String pointer) {
      this.name = name;
      this.pointer = pointer;
    }

    @Override
    protected String tableName() {
      return name;
    }

    @Override
    protected void doRefresh() {
      refreshFromMetadataLocation(pointer, null, 0, at -> TableMetadataParser.read(io, at));
    }

    @Override
    protected void doCommit(TableMetadata base, TableMetadata next) {
      TableMetadata toWrite = next;
      if (manager instanceof StandardEncryptionManager) {
        TableMetadata.Builder builder = TableMetadata.buildFrom(next);
        EncryptionUtil.encryptionKeys(manager).values().forEach(builder::addEncryptionKey);
        toWrite = builder.build();
      }
      pointer = writeNewMetadataIfRequired(base == null, toWrite);
    }

    @Override
    public synchronized EncryptionManager encryption() {
      if (manager == null) {
        TableMetadata now = current();
        if (now == null) {
          return PlaintextEncryptionManager.instance(); // the table is being created
        }
        manager = EncryptionUtil.createEncryptionManager(now.encryptionKeys(), now.properties(), kms);
      }
      return manager;
    }

    @Override
    public FileIO io() {
      EncryptionManager em = encryption();
      return em instanceof StandardEncryptionManager ? EncryptingFileIO.combine(io, em) : io;
    }

    /** Moves the clock that decides whether a key encryption key is too old to use. */
    void shiftKeyClock(long millis) throws ReflectiveOperationException {
      Method m = StandardEncryptionManager.class.getDeclaredMethod("setTestTimeShift", long.class);
      m.setAccessible(true);
      m.invoke(encryption(), millis);
    }

    /** Makes the next write see a change of encryption.key-id. */
    void reloadEncryption() {
      refresh();
      manager = null;
    }
  }

  /** Wraps a key as nonce(12) || AES-GCM ciphertext || tag(16), with no AAD. */
  private record KeyFileKms(HashMap<String, byte[]> masterKeys) implements KeyManagementClient {
    @Override
    public ByteBuffer wrapKey(ByteBuffer key, String id) {
      byte[] nonce = new byte[12];
      new SecureRandom().nextBytes(nonce);
      byte[] sealed = gcm(Cipher.ENCRYPT_MODE, id, nonce, ByteBuffers.toByteArray(key));
      return ByteBuffer.allocate(12 + sealed.length).put(nonce).put(sealed).flip();
    }

    @Override
    public ByteBuffer unwrapKey(ByteBuffer wrapped, String id) {
      byte[] b = ByteBuffers.toByteArray(wrapped);
      return ByteBuffer.wrap(
          gcm(Cipher.DECRYPT_MODE, id, Arrays.copyOf(b, 12), Arrays.copyOfRange(b, 12, b.length)));
    }

    @Override
    public void initialize(Map<String, String> properties) {}

    private byte[] gcm(int mode, String id, byte[] nonce, byte[] input) {
      byte[] master = Objects.requireNonNull(masterKeys.get(id), "no master key named " + id);
      try {
        Cipher cipher = Cipher.getInstance("AES/GCM/NoPadding");
        cipher.init(mode, new SecretKeySpec(master, "AES"), new GCMParameterSpec(128, nonce));
        return cipher.doFinal(input);
      } catch (GeneralSecurityException e) {
        throw new IllegalStateException("master key " + id + " does not fit", e);
      }
    }
  }

  /** Locations are object keys: they are used as they are, never URL-decoded. */
  private record FolderIO(String root) implements FileIO {
    Path local(String location) {
      if (location.startsWith("file:") || location.startsWith("/")) {
        return Path.of(location.replaceFirst("^file:/*", "/"));
      }
      if (!location.startsWith(BUCKET)) {
        throw new IllegalArgumentException("not in " + BUCKET + ": " + location);
      }
      return Path.of(root, location.substring(BUCKET.length()));
    }

    @Override
    public InputFile newInputFile(String location) {
      return new In(location, org.apache.iceberg.Files.localInput(local(location).toFile()), null);
    }

    /** Like S3FileIO, believes the length it is told, so that a wrong recorded length shows. */
    @Override
    public InputFile newInputFile(String location, long length) {
      return new In(location, org.apache.iceberg.Files.localInput(local(location).toFile()), length);
    }

    @Override
    public OutputFile newOutputFile(String location) {
      return new Out(location, org.apache.iceberg.Files.localOutput(local(location).toFile()));
    }

    @Override
    public void deleteFile(String location) {
      try {
        Files.deleteIfExists(local(location));
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }

    @Override
    public Map<String, String> properties() {
      return Map.of();
    }
  }

  private record In(String location, InputFile file, Long length) implements InputFile {
    @Override
    public long getLength() {
      return length != null ? length : file.getLength();
    }

    @Override
    public SeekableInputStream newStream() {
      return file.newStream();
    }

    @Override
    public boolean exists() {
      return file.exists();
    }
  }

  private record Out(String location, OutputFile file) implements OutputFile {
    @Override
    public PositionOutputStream create() {
      return file.create();
    }

    @Override
    public PositionOutputStream createOrOverwrite() {
      return file.createOrOverwrite();
    }

    @Override
    public InputFile toInputFile() {
      return new In(location, file.toInputFile(), null);
    }
  }
}
