import com.fasterxml.jackson.databind.JsonNode;
import java.io.*;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.*;
import org.apache.iceberg.*;
import org.apache.iceberg.data.InternalRecordWrapper;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.data.parquet.GenericParquetReaders;
import org.apache.iceberg.data.parquet.GenericParquetWriter;
import org.apache.iceberg.deletes.BaseDVFileWriter;
import org.apache.iceberg.expressions.Expression;
import org.apache.iceberg.expressions.ExpressionParser;
import org.apache.iceberg.formats.FormatModelRegistry;
import org.apache.iceberg.inmemory.InMemoryOutputFile;
import org.apache.iceberg.io.FileAppender;
import org.apache.iceberg.io.OutputFileFactory;
import org.apache.iceberg.metrics.InMemoryMetricsReporter;
import org.apache.iceberg.parquet.Parquet;
import org.apache.iceberg.util.ByteBuffers;

/**
 * Answers each line of JSON on stdin with one on stdout, so that one JVM can take turns with icefs.
 *
 * <p>A request has job, lake, keys and metadata. The reply has answer, or error. Rows are known by
 * their column "id".
 */
public class Inspect {
  public static void main(String[] args) throws IOException {
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = in.readLine()) != null; ) {
      Object reply;
      try {
        reply = Map.of("answer", answer(Lake.JSON.readTree(line)));
      } catch (Exception e) {
        StringWriter trace = new StringWriter();
        e.printStackTrace(new PrintWriter(trace));
        reply = Map.of("error", trace.toString());
      }
      System.out.println(Lake.JSON.writeValueAsString(reply));
    }
  }

  private static Object answer(JsonNode request) throws Exception {
    String job = request.get("job").asText();
    if (job.equals("read")) return DumpScans.answer(request);
    Lake lake = new Lake(Path.of(request.get("lake").asText()), Path.of(request.get("keys").asText()));
    if (job.equals("create")) return create(lake, request);
    BaseTable table = lake.load(request.get("metadata").asText());
    return switch (job) {
      case "filter" -> filter(lake, table, ExpressionParser.fromJson(request.get("filter").toString(), table.schema()));
      case "files" -> files(table);
      case "splits" -> splits(table);
      case "append" -> append(table);
      case "delete" -> delete(table, request.get("every").asInt());
      default -> throw new IllegalArgumentException("no job named " + job);
    };
  }

  /** Makes a plain table of format version 2, with one row. */
  private static String create(Lake lake, JsonNode request) throws IOException {
    Schema schema = SchemaParser.fromJson(request.get("schema"));
    PartitionSpec spec = PartitionSpecParser.fromJson(schema, request.get("spec"));
    Map<String, String> properties = new HashMap<>(Map.of("format-version", "2"));
    request.get("properties").properties().forEach(p -> properties.put(p.getKey(), p.getValue().asText()));
    BaseTable table = lake.createTable(request.get("name").asText(), schema, spec, properties);
    return lake.path(append(table)).toString();
  }

  /** What a filtered scan reads, and what its plan left out. */
  private static Object filter(Lake lake, BaseTable table, Expression filter) throws IOException {
    InMemoryMetricsReporter reporter = new InMemoryMetricsReporter();
    List<String> planned = new ArrayList<>();
    try (var tasks = table.newScan().filter(filter).metricsReporter(reporter).planFiles()) {
      tasks.forEach(task -> planned.add(task.file().location()));
    }
    List<Object> ids = new ArrayList<>();
    try (var rows = lake.scan(table, table.currentSnapshot().snapshotId()).where(filter).build()) {
      rows.forEach(row -> ids.add(row.getField("id")));
    }
    long skipped = reporter.scanReport().scanMetrics().skippedDataManifests().value();
    return Map.of("ids", ids, "planned", planned, "skipped_manifests", skipped);
  }

  /** For each Parquet file: what the manifest records, and what Java works out from its rows. */
  private static Object files(BaseTable table) throws IOException {
    Map<String, Object> files = new TreeMap<>();
    try (var tasks = table.newScan().includeColumnStats().planFiles()) {
      for (FileScanTask task : tasks) {
        DataFile file = task.file();
        List<Record> rows = read(table, task);
        List<List<Object>> splits = new ArrayList<>();
        for (FileScanTask split : task.split(1)) splits.add(ids(read(table, split)));
        Set<String> partitions = new TreeSet<>();
        PartitionKey key = new PartitionKey(task.spec(), table.schema());
        for (Record row : rows) {
          key.partition(new InternalRecordWrapper(table.schema().asStruct()).wrap(row));
          partitions.add(key.toPath());
        }
        Metrics recorded =
            new Metrics(file.recordCount(), null, file.valueCounts(), file.nullValueCounts(),
                file.nanValueCounts(), file.lowerBounds(), file.upperBounds());
        files.put(file.location(), Map.of(
            "ids", ids(rows),
            "splits", splits,
            "partition", task.spec().partitionToPath(file.partition()),
            "java_partitions", partitions,
            "metrics", byName(table, recorded),
            "java_metrics", byName(table, metricsOf(table, rows))));
      }
    }
    return files;
  }

  /** For each data file: the rows that the manifest records, and those in each split. Deletes are not applied. */
  private static Object splits(BaseTable table) throws IOException {
    List<Object> files = new ArrayList<>();
    Schema ids = table.schema().select("id");
    try (var tasks = table.newScan().planFiles()) {
      for (FileScanTask task : tasks) {
        List<Integer> counts = new ArrayList<>();
        for (FileScanTask split : task.split(task.length() / 4 + 1)) { // the size counts only without split offsets
          try (var rows =
              FormatModelRegistry.readBuilder(task.file().format(), Record.class, table.io().newInputFile(task.file()))
                  .project(ids).split(split.start(), split.length()).build()) {
            int count = 0;
            for (Record row : rows) count++;
            counts.add(count);
          }
        }
        files.add(Map.of("rows", task.file().recordCount(), "splits", counts));
      }
    }
    return files;
  }

  private static List<Record> read(Table table, FileScanTask task) throws IOException {
    List<Record> rows = new ArrayList<>();
    try (var read =
        Parquet.read(table.io().newInputFile(task.file())).project(table.schema()).split(task.start(), task.length())
            .createReaderFunc(stored -> GenericParquetReaders.buildReader(table.schema(), stored)).<Record>build()) {
      read.forEach(rows::add);
    }
    return rows;
  }

  private static List<Object> ids(List<Record> rows) {
    return rows.stream().map(row -> row.getField("id")).toList();
  }

  private static Metrics metricsOf(Table table, List<Record> rows) throws IOException {
    FileAppender<Record> writer =
        Parquet.write(new InMemoryOutputFile()).forTable(table).createWriterFunc(GenericParquetWriter::create).build();
    try (writer) {
      writer.addAll(rows);
    }
    return writer.metrics();
  }

  /** Has keys such as "place.city lower". Bounds are hex. */
  private static Map<String, Object> byName(Table table, Metrics metrics) {
    Map<String, Object> out = new TreeMap<>(Map.of("rows", metrics.recordCount()));
    Map<String, Map<Integer, ?>> kinds = new HashMap<>();
    kinds.put("values", metrics.valueCounts());
    kinds.put("nulls", metrics.nullValueCounts());
    kinds.put("nans", metrics.nanValueCounts());
    kinds.put("lower", metrics.lowerBounds());
    kinds.put("upper", metrics.upperBounds());
    kinds.values().removeIf(Objects::isNull);
    kinds.forEach((kind, values) -> values.forEach((id, value) -> out.put(
        table.schema().findColumnName(id) + " " + kind,
        value instanceof ByteBuffer bound ? HexFormat.of().formatHex(ByteBuffers.toByteArray(bound)) : value)));
    return out;
  }

  /** Commits one row, with a negative id that is new to the table. */
  private static String append(BaseTable table) throws IOException {
    long id = -1 - table.operations().current().lastSequenceNumber();
    WriteTables.append(table, WriteTables.data(table, new Rows(id).make(table.schema(), 1, (row, i) -> row.setField("id", id))));
    return table.operations().current().metadataFileLocation();
  }

  /** Commits deletion vectors for the rows whose ids are multiples of every. The table must have no deletes yet. */
  private static String delete(BaseTable table, int every) throws IOException {
    BaseDVFileWriter writer =
        new BaseDVFileWriter(OutputFileFactory.builderFor(table, 0, 0).format(FileFormat.PUFFIN).build(), path -> null);
    try (writer; var tasks = table.newScan().planFiles()) {
      for (FileScanTask task : tasks) {
        List<Object> ids = ids(read(table, task));
        for (int pos = 0; pos < ids.size(); pos++) {
          if ((long) ids.get(pos) % every == 0) writer.delete(task.file().location(), pos, task.spec(), task.partition());
        }
      }
    }
    WriteTables.addDeletes(table, writer.result().deleteFiles());
    return table.operations().current().metadataFileLocation();
  }
}
