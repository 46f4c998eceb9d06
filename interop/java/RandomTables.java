import static org.apache.iceberg.types.Types.NestedField.optional;
import static org.apache.iceberg.types.Types.NestedField.required;

import com.fasterxml.jackson.core.json.JsonWriteFeature;
import com.fasterxml.jackson.databind.JsonNode;
import java.io.*;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.time.*;
import java.util.*;
import org.apache.iceberg.*;
import org.apache.iceberg.data.*;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.deletes.*;
import org.apache.iceberg.encryption.*;
import org.apache.iceberg.expressions.*;
import org.apache.iceberg.io.*;
import org.apache.iceberg.types.*;
import org.apache.iceberg.types.Types.*;
import org.apache.iceberg.util.*;

/**
 * Writes seeded random tables with Iceberg for Java, and reads them back. One JVM serves many: each line of
 * stdin is a JSON request, and each line of stdout its answer. A request has a seed and a name, or else
 * a metadata file and a snapshot to read. interop/differential drives it.
 *
 * <p>Values in answers: structs by field id, maps as lists of pairs, floats as text, dates and times as numbers.
 */
public class RandomTables {
  static final int STEPS = 14;

  public static void main(String[] args) throws Exception {
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    PrintStream out = System.out;
    System.setOut(System.err);
    for (String line; (line = in.readLine()) != null; ) {
      JsonNode q = Lake.JSON.readTree(line);
      Object answer;
      try {
        Lake lake = new Lake(Path.of(q.get("lake").asText()), Path.of(q.get("keys").asText()));
        if (q.has("snapshot")) answer = read(lake, lake.load(q.get("metadata").asText()), q.get("snapshot").asLong());
        else answer = new RandomTables(lake, q.get("seed").asLong()).write(q.get("name").asText());
      } catch (Throwable t) {
        answer = Map.of("error", describe(t));
      }
      out.println(Lake.JSON.writer().with(JsonWriteFeature.ESCAPE_NON_ASCII).writeValueAsString(answer));
      out.flush();
    }
    System.exit(0);
  }

  static String describe(Throwable t) {
    while (t.getCause() != null) t = t.getCause();
    StackTraceElement[] at = t.getStackTrace();
    return t + " at " + Arrays.toString(Arrays.copyOf(at, Math.min(4, at.length)));
  }

  final Lake lake;
  final Random r;
  BaseTable table;
  long lastId;
  int names;
  final List<String> steps = new ArrayList<>(), dropped = new ArrayList<>();
  final Map<Integer, List<Object>> pools = new HashMap<>();
  final Map<String, Object> files = new LinkedHashMap<>();
  final Map<String, List<Record>> stored = new HashMap<>();

  RandomTables(Lake lake, long seed) {
    this.lake = lake;
    this.r = new Random(seed * 0x9E3779B97F4A7C15L);
  }

  @SafeVarargs
  final <T> T any(T... items) { return items[r.nextInt(items.length)]; }
  <T> T pick(List<T> items) { return items.get(r.nextInt(items.size())); }
  boolean oneIn(int n) { return r.nextInt(n) == 0; }
  int version() { return table.operations().current().formatVersion(); }

  // Schemas.

  Type primitive(int version) {
    int p = any(1, 5, 9, 10, 18, 19, 28, 38);
    return switch (r.nextInt(version >= 3 ? 20 : 18)) {
      case 0 -> BooleanType.get();
      case 1, 2 -> IntegerType.get();
      case 3 -> LongType.get();
      case 4, 5 -> FloatType.get();
      case 6 -> DoubleType.get();
      case 7, 8 -> DecimalType.of(p, any(0, Math.min(2, p), p));
      case 9 -> DateType.get();
      case 10 -> TimeType.get();
      case 11 -> TimestampType.withZone();
      case 12 -> TimestampType.withoutZone();
      case 13, 14 -> StringType.get();
      case 15 -> UUIDType.get();
      case 16 -> FixedType.ofLength(any(1, 3, 16, 20));
      case 17 -> BinaryType.get();
      case 18 -> TimestampNanoType.withZone();
      default -> TimestampNanoType.withoutZone();
    };
  }

  int nextFieldId = 1;

  String name() { return any("c", "c", "c", "c", "Col ", "é", "9-", "列") + ++names; }

  Type type(int version, int depth) {
    if (depth > 2 || !oneIn(4)) return primitive(version);
    switch (r.nextInt(4)) {
      case 0: return oneIn(2) ? ListType.ofOptional(++nextFieldId, type(version, depth + 1)) : ListType.ofRequired(++nextFieldId, type(version, depth + 1));
      case 1: return MapType.ofOptional(++nextFieldId, ++nextFieldId, any(StringType.get(), IntegerType.get(), DateType.get()), type(version, depth + 1));
      default:
        List<NestedField> fields = new ArrayList<>();
        for (int n = 1 + r.nextInt(3); n > 0; n--) fields.add(field(version, depth + 1));
        return StructType.of(fields);
    }
  }

  NestedField field(int version, int depth) {
    int id = ++nextFieldId;
    return oneIn(5) ? required(id, name(), type(version, depth)) : optional(id, name(), type(version, depth));
  }

  /** The primitives that lie in nothing but structs. */
  static List<NestedField> plainLeaves(StructType struct) {
    List<NestedField> found = new ArrayList<>();
    for (NestedField f : struct.fields()) {
      if (f.type().isStructType()) found.addAll(plainLeaves(f.type().asStructType()));
      else if (f.type().isPrimitiveType()) found.add(f);
    }
    return found;
  }

  // Values.

  static final String[] TEXTS = {"", " ", "a", "ab", "abc", "abd", "b", "null", "A", "a b", "é", "e\u0301", "松", "松松松松", "\uD83D\uDE00", "\uD83D\uDE00\uD83D\uDE01x",
    "\uFFFD", "\uFFFF", "\uE000", "\uD7FF", "\uDBFF\uDFFF", "\uDBFF\uDFFF".repeat(20), "\uD7FF".repeat(18), "0123456789abcdef", "0123456789abcdefg", "0123456789abcdeg",
    "0123456789abcdef\uD83D\uDE00", "tab\there", "line\nbreak", "quote\"'\\", "\u001b[31m", "\u007f", "a/b=c%2F", "z".repeat(5000), "z".repeat(5000) + "a", "nul\u0000"};

  long awkward(long limit) {
    long v = switch (r.nextInt(5)) {
      case 0 -> any(0L, 1L, -1L, limit, -limit, limit - 1, -limit + 1);
      case 1, 2 -> r.nextInt(41) - 20;
      case 3 -> r.nextInt(200001) - 100000;
      default -> r.nextLong() % limit;
    };
    return Math.max(-limit, Math.min(limit, v));
  }

  long ticks(long perSecond) {
    long edge = any(0L, 3600L, -3600L, 86400L, -86400L, -31536000L, 31536000L, -2678400L, 1772323200L, -2208988800L, 951782400L);
    return switch (r.nextInt(4)) {
      case 0, 1 -> edge * perSecond + any(0L, 1L, -1L, 999L, -999L, 1000L, -1000L, perSecond - 1, 1 - perSecond);
      case 2 -> r.nextLong() % (2_000_000_000L * perSecond);
      default -> perSecond == 1_000_000 ? any(-62135596800_000000L, 253402300799_999999L, r.nextLong() % 62135596800_000000L) : r.nextLong() / 2;
    };
  }

  byte[] bytes(int n) {
    byte[] b = new byte[n];
    if (oneIn(2)) r.nextBytes(b);
    else for (int i = 0, fill = any(0, 0xFF, 0x80, 0x7F); i < n; i++) b[i] = (byte) (oneIn(8) ? r.nextInt(256) : fill);
    return b;
  }

  Object fresh(Type type) {
    switch (type.typeId()) {
      case BOOLEAN: return r.nextBoolean();
      case INTEGER: return oneIn(20) ? Integer.MIN_VALUE : (int) awkward(Integer.MAX_VALUE);
      case LONG: return oneIn(20) ? Long.MIN_VALUE : oneIn(10) ? awkward(Integer.MAX_VALUE) : awkward(Long.MAX_VALUE);
      case FLOAT: return oneIn(2) ? any(Float.NaN, 0f, -0f, Float.POSITIVE_INFINITY, Float.NEGATIVE_INFINITY, Float.MIN_VALUE, Float.MAX_VALUE, 0.1f) : (r.nextInt(201) - 100) / 10f;
      case DOUBLE: return oneIn(2) ? any(Double.NaN, 0d, -0d, Double.POSITIVE_INFINITY, Double.NEGATIVE_INFINITY, Double.MIN_VALUE, -Double.MAX_VALUE, 0.1, 1e21) : (r.nextInt(201) - 100) / 10d;
      case DATE: return LocalDate.ofEpochDay(oneIn(2) ? any(0, -1, 1, -31, -32, 31, -365, -366, 365, -719162, 2932896) : r.nextInt(60000) - 30000);
      case TIME: return LocalTime.ofNanoOfDay(1000 * (oneIn(3) ? any(0L, 1L, 86_399_999_999L) : r.nextLong(86_400_000_000L)));
      case TIMESTAMP: return ((TimestampType) type).shouldAdjustToUTC() ? DateTimeUtil.timestamptzFromMicros(ticks(1_000_000)) : DateTimeUtil.timestampFromMicros(ticks(1_000_000));
      case TIMESTAMP_NANO: return ((TimestampNanoType) type).shouldAdjustToUTC() ? DateTimeUtil.timestamptzFromNanos(ticks(1_000_000_000)) : DateTimeUtil.timestampFromNanos(ticks(1_000_000_000));
      case STRING: return oneIn(4) ? any(TEXTS) + any(TEXTS) : any(TEXTS);
      case UUID: return new UUID(oneIn(3) ? any(0L, -1L, Long.MIN_VALUE, Long.MAX_VALUE) : r.nextLong(), oneIn(3) ? any(0L, -1L) : r.nextLong());
      case FIXED: return bytes(((FixedType) type).length());
      case BINARY: return ByteBuffer.wrap(bytes(any(0, 1, 2, 4, 8, 16, 17, 40)));
      case DECIMAL:
        DecimalType d = (DecimalType) type;
        BigInteger most = BigInteger.TEN.pow(d.precision()).subtract(BigInteger.ONE);
        BigInteger n = switch (r.nextInt(4)) {
          case 0 -> most;
          case 1 -> BigInteger.valueOf(any(0, 1, 127, 128, 129, 255, 256, 32768));
          case 2 -> BigInteger.valueOf(r.nextInt(30));
          default -> new BigInteger(1 + r.nextInt(127), r);
        };
        n = n.mod(most.add(BigInteger.ONE));
        return new BigDecimal(r.nextBoolean() ? n : n.negate(), d.scale());
      default: throw new IllegalArgumentException("no generator for " + type);
    }
  }

  /** mood is fixed for a file: 0 is mixed, 1 keeps a column to few values, 2 has many nulls. */
  Object value(NestedField f, int mood) {
    if (f.isOptional() && (mood == 2 ? f.fieldId() % 2 == 0 || oneIn(2) : mood == 0 && oneIn(6))) return null;
    Type type = f.type();
    if (type.isStructType()) {
      Record struct = GenericRecord.create(type.asStructType());
      for (NestedField child : type.asStructType().fields()) struct.setField(child.name(), value(child, mood));
      return struct;
    } else if (type.isListType()) {
      List<Object> list = new ArrayList<>();
      for (int n = r.nextInt(4); n > 0; n--) list.add(value(type.asListType().fields().get(0), mood));
      return list;
    } else if (type.isMapType()) {
      Map<Object, Object> map = new LinkedHashMap<>();
      for (int n = r.nextInt(3); n > 0; n--) map.put(value(type.asMapType().fields().get(0), mood), value(type.asMapType().fields().get(1), mood));
      return map;
    }
    List<Object> pool = pools.computeIfAbsent(f.fieldId(), id -> new ArrayList<>());
    if (pool.size() < 2 || mood != 1 && oneIn(pool.size())) pool.add(fresh(type));
    return promote(type, pool.get(mood == 1 ? (steps.size() + r.nextInt(2)) % pool.size() : r.nextInt(pool.size())));
  }

  static Object promote(Type type, Object v) {
    if (v instanceof Integer i && type.typeId() == Type.TypeID.LONG) return (long) i;
    if (v instanceof Float f && type.typeId() == Type.TypeID.DOUBLE) return (double) f;
    return v;
  }

  static Object get(Record row, int id) {
    for (NestedField f : row.struct().fields()) {
      Object v = row.getField(f.name());
      if (f.fieldId() == id) return v;
      if (v instanceof Record inner && (v = get(inner, id)) != null) return v;
    }
    return null;
  }

  static void set(Record row, int id, Object value) {
    for (NestedField f : row.struct().fields()) {
      if (f.fieldId() == id && (value != null || f.isOptional())) row.setField(f.name(), promote(f.type(), value));
      else if (row.getField(f.name()) instanceof Record inner) set(inner, id, value);
    }
  }

  static Object plain(Type type, Object v) {
    if (v == null) return null;
    switch (type.typeId()) {
      case STRUCT:
        Map<String, Object> struct = new LinkedHashMap<>();
        for (NestedField f : type.asStructType().fields()) struct.put("" + f.fieldId(), plain(f.type(), ((Record) v).getField(f.name())));
        return struct;
      case LIST: return ((List<?>) v).stream().map(item -> plain(type.asListType().elementType(), item)).toList();
      case MAP: return ((Map<?, ?>) v).entrySet().stream().map(e -> Arrays.asList(plain(type.asMapType().keyType(), e.getKey()), plain(type.asMapType().valueType(), e.getValue()))).toList();
      case FLOAT: case DOUBLE: return Double.toString(((Number) v).doubleValue());
      case DECIMAL: return ((BigDecimal) v).toPlainString();
      case STRING: case UUID: return v.toString();
      case FIXED: case BINARY: return HexFormat.of().formatHex(v instanceof ByteBuffer b ? ByteBuffers.toByteArray(b) : (byte[]) v);
      default: return internal(type, v);
    }
  }

  static Object internal(Type type, Object v) {
    boolean nanos = type.typeId() == Type.TypeID.TIMESTAMP_NANO;
    if (v instanceof LocalDate d) return DateTimeUtil.daysFromDate(d);
    if (v instanceof LocalTime t) return DateTimeUtil.microsFromTime(t);
    if (v instanceof LocalDateTime t) return nanos ? DateTimeUtil.nanosFromTimestamp(t) : DateTimeUtil.microsFromTimestamp(t);
    if (v instanceof OffsetDateTime t) return nanos ? DateTimeUtil.nanosFromTimestamptz(t) : DateTimeUtil.microsFromTimestamptz(t);
    return v instanceof byte[] b ? ByteBuffer.wrap(b) : v;
  }

  static Literal<?> literal(Type type, Object v) {
    v = internal(type, v);
    if (type.typeId() == Type.TypeID.TIMESTAMP_NANO) return Expressions.nanos((Long) v);
    return Expressions.lit(v).to(type);
  }

  // Files.

  FileFormat format() { return oneIn(4) ? FileFormat.AVRO : FileFormat.PARQUET; }

  Map<String, String> writerProperties() {
    return Map.of(
        "write.parquet.row-group-size-bytes", any("100", "2000", "100000000"), "write.parquet.row-group-check-min-record-count", any("3", "10"),
        "write.parquet.row-group-check-max-record-count", "20", "write.parquet.page-row-limit", any("7", "20000"),
        "write.parquet.page-version", any("v1", "v1", "v2"), "write.parquet.dict-size-bytes", any("100", "2000000"),
        "write.parquet.compression-codec", any("zstd", "snappy", "gzip", "uncompressed"), "write.avro.compression-codec", any("gzip", "snappy", "zstd", "uncompressed"));
  }

  static EncryptedOutputFile output(Table table, FileFormat format) {
    return OutputFileFactory.builderFor(table, 0, 0).format(format).build().newOutputFile();
  }

  static PartitionKey partitionOf(PartitionSpec spec, Schema schema, Record row) {
    PartitionKey key = new PartitionKey(spec, schema);
    key.partition(new InternalRecordWrapper(schema.asStruct()).wrap(row));
    return key;
  }

  List<DataFile> newFiles() throws IOException {
    Schema schema = table.schema();
    int mood = any(0, 0, 0, 1, 1, 2);
    List<Record> rows = new ArrayList<>();
    for (int n = any(1, 3, 10, 30, 80), anchors = 1 + r.nextInt(4); rows.size() < n; ) {
      Record row = (Record) value(required(0, "row", schema.asStruct()), mood);
      row.setField("id", ++lastId);
      if (rows.size() >= anchors) {
        Record anchor = rows.get(r.nextInt(anchors));
        for (PartitionField f : table.spec().fields()) if (f.sourceId() != 1) set(row, f.sourceId(), get(anchor, f.sourceId()));
      }
      rows.add(row);
    }
    if (oneIn(2)) { // so that row groups have bounds that prune
      NestedField by = pick(plainLeaves(schema.asStruct()));
      Comparator<Object> order = Comparator.nullsFirst(Comparators.forType(by.type().asPrimitiveType()));
      rows.sort(Comparator.comparing(row -> internal(by.type(), get(row, by.fieldId())), order));
    }
    Map<String, List<Record>> groups = new LinkedHashMap<>();
    for (Record row : rows) {
      PartitionKey key = partitionOf(table.spec(), schema, row);
      List<Object> parts = new ArrayList<>();
      for (int i = 0; i < key.size(); i++) parts.add(key.get(i, Object.class) instanceof ByteBuffer b ? Arrays.toString(ByteBuffers.toByteArray(b)) : key.get(i, Object.class));
      groups.computeIfAbsent(Lake.JSON.writeValueAsString(parts), k -> new ArrayList<>()).add(row);
    }
    List<DataFile> written = new ArrayList<>();
    for (List<Record> group : groups.values()) if (written.size() < 6) written.add(dataFile(group));
    return written;
  }

  DataFile dataFile(List<Record> rows) throws IOException {
    FileFormat format = format();
    PartitionKey key = table.spec().fields().isEmpty() ? null : partitionOf(table.spec(), table.schema(), rows.get(0));
    DataWriter<Record> writer = new GenericFileWriterFactory.Builder(table).dataFileFormat(format).writerProperties(writerProperties()).build()
        .newDataWriter(output(table, format), table.spec(), key);
    try (writer) {
      rows.forEach(writer::write);
    }
    DataFile file = writer.toDataFile();
    stored.put(file.location(), rows);
    files.put(file.location(), Map.of("kind", "data", "rows", rows.stream().map(row -> plain(row.struct(), row)).toList()));
    return file;
  }

  List<FileScanTask> tasks(String branch) throws IOException {
    List<FileScanTask> tasks = new ArrayList<>();
    if (table.snapshot(branch) != null) {
      try (var planned = table.newScan().useRef(branch).planFiles()) {
        planned.forEach(tasks::add);
      }
    }
    tasks.sort(Comparator.comparing(t -> (Long) stored.get(t.file().location()).get(0).getField("id")));
    return tasks;
  }

  DeleteFile equalityDeletes(DataFile in) throws IOException {
    List<NestedField> leaves = plainLeaves(table.schema().asStruct());
    Set<Integer> ids = new LinkedHashSet<>();
    for (int n = any(1, 1, 2, 3); n > 0; n--) ids.add(pick(leaves).fieldId());
    Schema keys = TypeUtil.select(table.schema(), ids), rowSchema = oneIn(4) ? table.schema() : keys;
    PartitionSpec spec = table.specs().get(in.specId());
    StructLike partition = spec.fields().isEmpty() ? null : in.partition();
    for (PartitionSpec other : table.specs().values()) {
      if (other.fields().isEmpty() && oneIn(2)) {
        spec = other;
        partition = null;
      }
    }
    List<Record> rows = new ArrayList<>();
    for (int n = any(1, 2, 5); n > 0; n--) {
      Record row = (Record) value(required(0, "row", rowSchema.asStruct()), 1), victim = pick(stored.get(in.location()));
      for (int id : ids) if (victim.struct().asSchema().findField(id) != null || oneIn(2)) set(row, id, get(victim, id));
      rows.add(row);
    }
    FileFormat format = format();
    EqualityDeleteWriter<Record> writer = new GenericFileWriterFactory.Builder(table).deleteFileFormat(format).writerProperties(writerProperties())
        .equalityFieldIds(ids.stream().mapToInt(i -> i).toArray()).equalityDeleteRowSchema(rowSchema).build()
        .newEqualityDeleteWriter(output(table, format), spec, partition);
    try (writer) {
      rows.forEach(writer::write);
    }
    DeleteFile file = writer.toDeleteFile();
    files.put(file.location(), Map.of("kind", "equality", "ids", ids, "rows", rows.stream().map(row -> plain(row.struct(), row)).toList()));
    return file;
  }

  void positionDeletes(RowDelta delta, List<FileScanTask> tasks) throws IOException {
    FileScanTask first = pick(tasks);
    int rate = any(1, 2, 5, 20);
    Map<String, List<Long>> positions = new TreeMap<>();
    Map<String, FileScanTask> victims = new HashMap<>();
    for (FileScanTask t : tasks) {
      boolean alike = t.file().specId() == first.file().specId() && t.file().partition().equals(first.file().partition());
      if (t != first && (oneIn(2) || version() < 3 && !alike)) continue;
      TreeSet<Long> gone = new TreeSet<>(List.of(r.nextLong(t.file().recordCount())));
      for (long pos = 0; pos < t.file().recordCount(); pos++) if (oneIn(rate)) gone.add(pos);
      for (DeleteFile old : t.deletes()) {
        if (version() >= 3 && old.content() == FileContent.POSITION_DELETES) {
          gone.addAll(((Map<String, List<Long>>) ((Map<?, ?>) files.get(old.location())).get("positions")).getOrDefault(t.file().location(), List.of()));
          if (ContentFileUtil.isFileScoped(old)) delta.removeDeletes(old);
        }
      }
      positions.put(t.file().location(), new ArrayList<>(gone));
      victims.put(t.file().location(), t);
    }
    String location;
    if (version() >= 3) {
      BaseDVFileWriter writer = new BaseDVFileWriter(OutputFileFactory.builderFor(table, 0, 0).format(FileFormat.PUFFIN).build(), path -> null);
      try (writer) {
        positions.forEach((path, gone) -> gone.forEach(pos -> writer.delete(path, pos, victims.get(path).spec(), victims.get(path).file().partition())));
      }
      writer.result().deleteFiles().forEach(delta::addDeletes);
      location = writer.result().deleteFiles().get(0).location();
    } else {
      FileFormat format = format();
      PositionDeleteWriter<Record> writer = new GenericFileWriterFactory.Builder(table).deleteFileFormat(format).writerProperties(writerProperties()).build()
          .newPositionDeleteWriter(output(table, format), first.spec(), first.spec().fields().isEmpty() ? null : first.file().partition());
      try (writer) {
        positions.forEach((path, gone) -> gone.forEach(pos -> writer.write(PositionDelete.<Record>create().set(path, pos))));
      }
      delta.addDeletes(writer.toDeleteFile());
      location = writer.toDeleteFile().location();
    }
    files.put(location, Map.of("kind", "position", "positions", positions));
  }

  // Commits.

  String evolveSchema() {
    Schema schema = table.schema();
    List<NestedField> all = new ArrayList<>(new TreeMap<>(TypeUtil.indexById(schema.asStruct())).values());
    all.removeIf(f -> f.fieldId() == 1 || f.name().equals("key"));
    List<NestedField> named = all.stream().filter(f -> !f.name().equals("element") && !f.name().equals("value")).toList();
    UpdateSchema update = table.updateSchema();
    String said;
    int kind = named.isEmpty() ? 0 : r.nextInt(9);
    if (kind < 3) {
      List<NestedField> structs = named.stream().filter(f -> f.type().isStructType()).toList();
      String parent = structs.isEmpty() || oneIn(2) ? null : schema.findColumnName(pick(structs).fieldId());
      String name = !dropped.isEmpty() && oneIn(2) ? dropped.remove(0) : name();
      Type type = type(version(), 1);
      Literal<?> initial = version() >= 3 && type.isPrimitiveType() && !oneIn(3) ? literal(type, fresh(type)) : null;
      if (initial != null && oneIn(3)) update.addRequiredColumn(parent, name, type, null, initial);
      else update.addColumn(parent, name, type, null, initial);
      said = "add " + name + " " + type;
    } else if (kind < 5) {
      for (NestedField f : all) {
        Type wider = f.type() instanceof IntegerType ? LongType.get() : f.type() instanceof FloatType ? DoubleType.get()
            : f.type() instanceof DecimalType d ? DecimalType.of(Math.min(38, d.precision() + any(1, 9, 20)), d.scale()) : null;
        if (wider != null && !oneIn(3)) update.updateColumn(schema.findColumnName(f.fieldId()), wider.asPrimitiveType());
      }
      said = "promote";
    } else {
      NestedField f = pick(named);
      String path = schema.findColumnName(f.fieldId());
      if (kind == 5) update.renameColumn(path, !dropped.isEmpty() && oneIn(2) ? dropped.remove(0) : name());
      else if (kind == 6) update.makeColumnOptional(path).moveFirst(path);
      else {
        // Java cannot plan a table whose old specs name a dropped column, nor write an empty struct.
        Set<Integer> gone = new HashSet<>(TypeUtil.indexById(StructType.of(f)).keySet());
        for (PartitionSpec spec : table.specs().values()) for (PartitionField p : spec.fields()) if (gone.contains(p.sourceId())) return null;
        if (TypeUtil.indexById(update.deleteColumn(path).apply().asStruct()).values().stream().anyMatch(x -> x.type().isStructType() && x.type().asStructType().fields().isEmpty())) return null;
      }
      if (kind != 6) dropped.add(f.name());
      said = (kind == 5 ? "rename " : kind == 6 ? "move " : "drop ") + path;
    }
    update.commit();
    return said;
  }

  String evolveSpec() {
    UpdatePartitionSpec update = table.updateSpec();
    if (table.spec().fields().size() > 2 || !table.spec().fields().isEmpty() && oneIn(2)) {
      update.removeField(pick(table.spec().fields()).name());
    } else {
      NestedField f = pick(plainLeaves(table.schema().asStruct()));
      String n = table.schema().findColumnName(f.fieldId());
      List<Term> terms = new ArrayList<>();
      if (f.fieldId() != 1 && !(f.type() instanceof FixedType)) terms.add(Expressions.ref(n)); // Java cannot read a fixed partition
      for (UnboundTerm<?> t : List.of(Expressions.bucket(n, any(1, 2, 7, 1000)), Expressions.truncate(n, any(1, 2, 3, 10, 1000)), Expressions.year(n), Expressions.month(n), Expressions.day(n), Expressions.hour(n))) {
        if (((UnboundTransform<?, ?>) t).transform().canTransform(f.type())) terms.add(t);
      }
      update.addField("p" + ++names, pick(terms));
    }
    update.commit();
    return "spec " + table.spec().toString().replace('\n', ' ');
  }

  String step() throws IOException {
    List<String> branches = table.refs().entrySet().stream().filter(e -> e.getValue().isBranch()).map(Map.Entry::getKey).sorted().toList();
    String branch = branches.isEmpty() || !oneIn(3) ? "main" : pick(branches);
    List<FileScanTask> tasks = tasks(branch);
    int kind = tasks.isEmpty() ? 0 : r.nextInt(26);
    if (kind < 6 || kind >= 12 && kind < 19 && version() < 2) {
      AppendFiles append = oneIn(2) ? table.newAppend() : table.newFastAppend();
      newFiles().forEach(append::appendFile);
      append.toBranch(branch).commit();
      return "append " + branch;
    }
    if (kind < 10) return evolveSchema();
    if (kind < 12) return evolveSpec();
    long head = table.snapshot(branch).snapshotId();
    if (kind < 19) {
      RowDelta delta = table.newRowDelta().validateFromSnapshot(head);
      if (kind <= 15) delta.addDeletes(equalityDeletes(pick(tasks).file()));
      if (kind >= 15) positionDeletes(delta, tasks);
      if (oneIn(3)) {
        List<DataFile> added = newFiles();
        added.forEach(delta::addRows);
        if (oneIn(2)) delta.addDeletes(equalityDeletes(pick(added))); // which must spare the files of its own commit
      }
      delta.toBranch(branch).commit();
      return "deletes " + branch;
    }
    List<Snapshot> snapshots = new ArrayList<>();
    table.snapshots().forEach(snapshots::add);
    switch (kind) {
      case 19 -> table.newDelete().deleteFile(pick(tasks).file()).toBranch(branch).commit();
      case 20 -> table.rewriteManifests().clusterBy(file -> "one").commit();
      case 21 -> table.manageSnapshots().createBranch("b" + ++names, pick(snapshots).snapshotId()).commit();
      case 22 -> table.manageSnapshots().createTag("t" + ++names, pick(snapshots).snapshotId()).commit();
      case 23 -> table.manageSnapshots().setCurrentSnapshot(pick(snapshots).snapshotId()).commit();
      case 24 -> { // a compaction of one file, which keeps its sequence number and so its equality deletes
        FileScanTask t = pick(tasks);
        List<Record> rows = new ArrayList<>(stored.get(t.file().location()));
        if (!rows.get(0).struct().equals(table.schema().asStruct()) || t.spec().specId() != table.spec().specId()) return null;
        Collections.reverse(rows);
        RewriteFiles rewrite = table.newRewrite().validateFromSnapshot(head).deleteFile(t.file()).addFile(dataFile(rows));
        (version() > 1 ? rewrite.dataSequenceNumber(t.file().dataSequenceNumber()) : rewrite).toBranch(branch).commit();
      }
      default -> table.updateProperties().set("format-version", "" + Math.min(3, version() + 1)).commit();
    }
    return any("") + List.of("delete-file", "rewrite-manifests", "branch", "tag", "rollback", "compact", "upgrade").get(kind - 19);
  }

  /** Equal for equal partitions, also across a promotion. */
  static List<Object> tuple(StructLike partition) {
    List<Object> parts = new ArrayList<>();
    for (int i = 0; i < partition.size(); i++) parts.add(promote(DoubleType.get(), promote(LongType.get(), partition.get(i, Object.class))));
    return parts;
  }

  Object write(String name) throws IOException {
    boolean encrypted = oneIn(2);
    int version = encrypted ? 3 : any(1, 2, 2, 2, 3);
    List<NestedField> fields = new ArrayList<>(List.of(required(1, "id", LongType.get())));
    for (int n = 2 + r.nextInt(6); n > 0; n--) fields.add(field(version, 0));
    Map<String, String> props = new HashMap<>(Map.of("format-version", "" + version, "commit.manifest.min-count-to-merge", any("2", "100"),
        "write.metadata.metrics.default", any("truncate(16)", "truncate(16)", "truncate(1)", "full", "counts", "none"), "commit.retry.num-retries", "0"));
    if (encrypted) props.put("encryption.key-id", Lake.MASTER_KEY_ID);
    table = lake.createTable(name, new Schema(fields), PartitionSpec.unpartitioned(), props);
    List<String> failures = new ArrayList<>();
    for (int i = -r.nextInt(3); i < STEPS; i++) {
      try {
        String said = i < 0 ? evolveSpec() : step();
        if (said != null) steps.add(said);
      } catch (RuntimeException e) {
        failures.add(describe(e));
      }
    }
    Map<String, Object> snapshots = new LinkedHashMap<>();
    for (Snapshot s : table.snapshots()) {
      List<Object> tasks = new ArrayList<>();
      List<DeleteFile> all = new ArrayList<>();
      for (ManifestFile m : s.deleteManifests(table.io())) {
        try (var entries = ManifestFiles.readDeleteManifest(m, table.io(), table.specs())) {
          entries.forEach(all::add);
        }
      }
      try (var planned = table.newScan().useSnapshot(s.snapshotId()).planFiles()) {
        for (FileScanTask t : planned) {
          // Equality deletes go by the specification: Java's plan also prunes them by bounds, which fails for UUIDs.
          Set<String> deletes = new TreeSet<>(t.deletes().stream().map(DeleteFile::location).toList());
          for (DeleteFile d : all) {
            boolean inScope = table.specs().get(d.specId()).isUnpartitioned() || d.specId() == t.file().specId() && tuple(d.partition()).equals(tuple(t.file().partition()));
            if (d.content() == FileContent.EQUALITY_DELETES && inScope && d.dataSequenceNumber() > t.file().dataSequenceNumber()) deletes.add(d.location());
          }
          Map<String, Object> task = new HashMap<>(Map.of("file", t.file().location(), "manifest", t.file().manifestLocation(), "deletes", deletes));
          task.put("sequence", t.file().dataSequenceNumber());
          task.put("first_row_id", t.file().firstRowId());
          tasks.add(task);
        }
      }
      Object rows;
      try {
        rows = read(lake, table, s.snapshotId());
      } catch (RuntimeException e) {
        rows = Map.of("error", describe(e));
      }
      snapshots.put("" + s.snapshotId(), Map.of("tasks", tasks, "java", rows));
    }
    return Map.of("metadata", table.operations().current().metadataFileLocation(), "steps", steps, "failures", failures, "files", files, "snapshots", snapshots);
  }

  // Reading.

  static final Schema LINEAGE = new Schema(MetadataColumns.FILE_PATH, MetadataColumns.ROW_POSITION, MetadataColumns.ROW_ID, MetadataColumns.LAST_UPDATED_SEQUENCE_NUMBER);

  static Object read(Lake lake, BaseTable table, long snapshot) throws IOException {
    Schema schema = TypeUtil.join(SnapshotUtil.schemaFor(table, snapshot), LINEAGE);
    List<Object> rows = new ArrayList<>();
    try (var all = lake.scan(table, snapshot).project(schema).build()) {
      for (Record row : all) rows.add(plain(schema.asStruct(), row));
    }
    return Map.of("rows", rows);
  }
}
