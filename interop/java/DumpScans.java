import com.fasterxml.jackson.databind.JsonNode;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.time.*;
import java.util.*;
import org.apache.iceberg.*;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.io.CloseableIterable;
import org.apache.iceberg.types.Types;
import org.apache.iceberg.util.ByteBuffers;
import org.apache.iceberg.util.DateTimeUtil;
import org.apache.iceberg.util.SnapshotUtil;
import org.apache.iceberg.variants.*;

/**
 * Reads many snapshots in one JVM, deletes applied, and with row ids from format version 3.
 *
 * <p>Usage: DumpScans SCANS_JSON ANSWERS_JSON. A scan has lake, keys, metadata and version: a snapshot
 * id, a ref, or null for the table as it is now. Its answer has schema and rows, or error. Bytes are
 * hex, dates are days, times are nanoseconds, and maps are lists of pairs.
 */
public class DumpScans {
  public static void main(String[] args) throws Exception {
    if (args.length != 2) {
      System.err.println("usage: DumpScans SCANS_JSON ANSWERS_JSON");
      System.exit(2);
    }
    List<Object> answers = new ArrayList<>();
    for (JsonNode scan : Lake.JSON.readTree(Path.of(args[0]).toFile())) {
      try {
        answers.add(answer(scan));
      } catch (RuntimeException e) {
        StringJoiner causes = new StringJoiner("\n");
        for (Throwable cause = e; cause != null; cause = cause.getCause()) causes.add(cause.toString());
        answers.add(Map.of("error", causes.toString()));
      }
    }
    Lake.JSON.writeValue(Path.of(args[1]).toFile(), answers);
  }

  static Object answer(JsonNode scan) throws Exception {
    Lake lake = new Lake(Path.of(scan.get("lake").asText()), Path.of(scan.get("keys").asText()));
    BaseTable table = lake.load(scan.get("metadata").asText());
    String version = scan.get("version").asText(SnapshotRef.MAIN_BRANCH);
    Snapshot snapshot;
    Schema schema;
    if (version.matches("-?[0-9]+")) {
      snapshot = table.snapshot(Long.parseLong(version));
      schema = SnapshotUtil.schemaFor(table, snapshot.snapshotId());
    } else {
      snapshot = table.snapshot(version);
      schema = SnapshotUtil.schemaFor(table, version);
    }
    if (TableUtil.supportsRowLineage(table)) schema = MetadataColumns.schemaWithRowLineage(schema);
    List<Object> rows = new ArrayList<>();
    if (snapshot != null) {
      try (CloseableIterable<Record> read = lake.scan(table, snapshot.snapshotId()).project(schema).build()) {
        for (Record row : read) rows.add(fields(row, schema.columns()));
      }
    }
    return Map.of("schema", Lake.JSON.readTree(SchemaParser.toJson(schema)), "rows", rows);
  }

  private static Map<String, Object> fields(Record record, List<Types.NestedField> fields) {
    Map<String, Object> out = new LinkedHashMap<>();
    for (Types.NestedField field : fields) out.put(field.name(), exact(record.getField(field.name())));
    return out;
  }

  private static Object exact(Object value) {
    if (value instanceof Record record) return fields(record, record.struct().fields());
    if (value instanceof List<?> list) return list.stream().map(DumpScans::exact).toList();
    if (value instanceof Map<?, ?> map) {
      return map.entrySet().stream().map(e -> Arrays.asList(exact(e.getKey()), exact(e.getValue()))).toList();
    }
    if (value instanceof Variant variant) return exact(variant.value());
    if (value instanceof VariantPrimitive<?> primitive) return exact(primitive.get());
    if (value instanceof VariantObject object) {
      Map<String, Object> out = new TreeMap<>();
      object.fieldNames().forEach(name -> out.put(name, exact(object.get(name))));
      return out;
    }
    if (value instanceof ByteBuffer buffer) return exact(ByteBuffers.toByteArray(buffer));
    if (value instanceof byte[] bytes) return HexFormat.of().formatHex(bytes);
    if (value instanceof BigDecimal decimal) return decimal.toPlainString();
    if (value instanceof Float number) return number.doubleValue();
    if (value instanceof LocalDate date) return date.toEpochDay();
    if (value instanceof LocalTime time) return time.toNanoOfDay();
    if (value instanceof LocalDateTime time) return DateTimeUtil.nanosFromTimestamp(time);
    if (value instanceof OffsetDateTime time) return DateTimeUtil.nanosFromTimestamptz(time);
    if (value == null || value instanceof Number || value instanceof Boolean) return value;
    return value.toString();
  }
}
