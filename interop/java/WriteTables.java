import static org.apache.iceberg.types.Types.NestedField.optional;
import static org.apache.iceberg.types.Types.NestedField.required;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.time.Duration;
import java.time.OffsetDateTime;
import java.util.*;
import java.util.function.UnaryOperator;
import org.apache.datasketches.theta.UpdateSketch;
import org.apache.iceberg.*;
import org.apache.iceberg.data.*;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.deletes.*;
import org.apache.iceberg.encryption.*;
import org.apache.iceberg.io.*;
import org.apache.iceberg.puffin.Blob;
import org.apache.iceberg.puffin.Puffin;
import org.apache.iceberg.puffin.PuffinCompressionCodec;
import org.apache.iceberg.puffin.PuffinWriter;
import org.apache.iceberg.puffin.StandardBlobTypes;
import org.apache.iceberg.types.Conversions;
import org.apache.iceberg.types.Types.*;

/**
 * Writes the test tables with Apache Iceberg's Java library.
 *
 * <p>Usage: WriteTables FOLDER SEED SCALE. FOLDER becomes s3://lake/. The seed fixes the rows; keys,
 * nonces, file names and snapshot ids are new on every run.
 */
public class WriteTables {
  static final Schema SIMPLE =
      new Schema(
          required(1, "id", LongType.get()),
          required(2, "zone", StringType.get()),
          optional(3, "note", StringType.get()),
          optional(4, "amount", DoubleType.get()));

  final Lake lake;
  final Rows rows;
  final double scale;

  WriteTables(Path folder, long seed, double scale) throws IOException {
    this.lake = Lake.create(folder);
    this.rows = new Rows(seed);
    this.scale = scale;
  }

  public static void main(String[] args) throws Exception {
    if (args.length != 3) {
      System.err.println("usage: WriteTables FOLDER SEED SCALE");
      System.exit(2);
    }
    new WriteTables(Path.of(args[0]), Long.parseLong(args[1]), Double.parseDouble(args[2])).all();
  }

  void all() throws Exception {
    parquetBasic();
    parquetRich();
    avroData();
    deletes();
    history();
    plain();
    Expected.write(lake, encrypted("empty", SIMPLE, PartitionSpec.unpartitioned()));
    new VersionTables(this).all();
  }

  void parquetBasic() throws Exception {
    Schema schema =
        new Schema(
            required(1, "id", LongType.get()),
            optional(2, "name", StringType.get()),
            optional(3, "quantity", IntegerType.get()),
            optional(4, "price", DoubleType.get()),
            optional(5, "ratio", FloatType.get()),
            optional(6, "active", BooleanType.get()),
            optional(7, "day", DateType.get()),
            optional(8, "seen", TimestampType.withoutZone()),
            optional(9, "payload", BinaryType.get()));
    BaseTable table = encrypted("parquet_basic", schema, PartitionSpec.unpartitioned());
    for (int count : new int[] {size(100), size(3000), 1}) {
      append(table, data(table, rows.make(table.schema(), count)));
    }
    Expected.write(lake, table);
  }

  void parquetRich() throws Exception {
    Schema schema =
        new Schema(
            required(1, "id", LongType.get()),
            optional(2, "region", StringType.get()),
            required(3, "ts", TimestampType.withZone()),
            optional(4, "uid", UUIDType.get()),
            optional(5, "price", DecimalType.of(9, 2)),
            optional(6, "balance", DecimalType.of(38, 10)),
            optional(7, "category", StringType.get()),
            optional(8, "drift", StringType.get()),
            optional(9, "quantity", IntegerType.get()),
            optional(10, "tags", ListType.ofOptional(20, StringType.get())),
            optional(11, "attrs", MapType.ofOptional(21, 22, StringType.get(), IntegerType.get())),
            optional(12, "place", StructType.of(
                required(23, "lat", DoubleType.get()),
                optional(24, "stops", ListType.ofRequired(25, StructType.of(
                    required(26, "at", TimeType.get()), optional(27, "open", BooleanType.get())))))),
            optional(13, "obsolete", FixedType.ofLength(3)));
    BaseTable table =
        encrypted(
            "parquet_rich", schema, PartitionSpec.builderFor(schema).identity("region").day("ts").build(),
            "encryption.data-key-length", "32",
            "write.parquet.row-group-size-bytes", "24576",
            "write.parquet.page-size-bytes", "1024",
            "write.parquet.page-row-limit", "50",
            "write.parquet.dict-size-bytes", "1024",
            "write.parquet.row-group-check-min-record-count", "10",
            "write.parquet.bloom-filter-enabled.column.id", "true",
            "write.parquet.bloom-filter-enabled.column.drift", "true",
            "write.parquet.bloom-filter-max-bytes", "1024");
    String codec = "write.parquet.compression-codec";
    append(table, rich(table, "North America", 0, 3000), rich(table, "São Paulo/Zona Sul", 0, 1200, codec, "snappy"));
    table.manageSnapshots().createTag("first-load", table.currentSnapshot().snapshotId()).commit();
    append(table, rich(table, "東京 / 渋谷", 1, 1200, codec, "gzip"), rich(table, "a+b=c 100%", 1, 900, codec, "uncompressed"));
    table.manageSnapshots().createBranch("audit").commit();
    table.newAppend().appendFile(rich(table, "North America", 2, 400)).toBranch("audit").commit();
    table.updateSchema()
        .addColumn("comment", StringType.get())
        .renameColumn("category", "kind")
        .updateColumn("quantity", LongType.get())
        .deleteColumn("obsolete")
        .commit();
    append(table, rich(table, "São Paulo/Zona Sul", 3, 1500, "write.parquet.page-version", "v2"), rich(table, null, 3, 60));
    Expected.write(lake, table);
  }

  /** One partition's file. "drift" repeats, then turns unique, which overflows its dictionary. */
  private DataFile rich(Table table, String region, int day, int count, String... props) throws IOException {
    OffsetDateTime midnight = OffsetDateTime.parse("2026-03-01T00:00:00Z").plusDays(day);
    String category = table.schema().findColumnName(7);
    return data(table, rows.make(table.schema(), size(count), (row, i) -> {
      row.setField("region", region);
      row.setField("ts", midnight.plusNanos(rows.random.nextLong(86_400_000_000L) * 1000));
      row.setField(category, rows.word());
      row.setField("drift", i % 400 < 150 ? rows.word() : HexFormat.of().formatHex(rows.bytes(10)));
    }), props);
  }

  void avroData() throws Exception {
    Schema schema =
        new Schema(
            required(1, "id", LongType.get()),
            optional(2, "name", StringType.get()),
            optional(3, "ts", TimestampType.withZone()),
            optional(4, "scores", ListType.ofRequired(6, DoubleType.get())),
            optional(5, "payload", BinaryType.get()));
    BaseTable table =
        encrypted("avro_data", schema, PartitionSpec.unpartitioned(),
            "encryption.data-key-length", "24", "write.format.default", "avro");
    append(table, data(table, rows.make(table.schema(), size(50))));
    // The first file takes three AGS1 blocks at any scale.
    append(table,
        data(table, rows.make(table.schema(), 2040, (row, i) -> row.setField("payload", ByteBuffer.wrap(rows.bytes(1000))))),
        data(table, rows.make(table.schema(), size(700))));
    Expected.write(lake, table);
  }

  void deletes() throws Exception {
    BaseTable table = encrypted("deletes", SIMPLE, PartitionSpec.builderFor(SIMPLE).identity("zone").build());
    List<Record> eastRows = zone(table, "east", 800);
    DataFile east = data(table, eastRows);
    DataFile west = data(table, zone(table, "west", 600));
    DataFile north = data(table, zone(table, "north", 400));
    DataFile south = data(table, zone(table, "south", 200));
    append(table, east, west, south);
    append(table, north);

    List<DeleteFile> first = vectors(table, 5, List.of(), east, west, north).deleteFiles();
    addDeletes(table, first);

    table.newRowDelta().addDeletes(equalityDeletes(table, east, eastRows.subList(10, 10 + size(90)))).commit();

    // Replaces one vector; the first Puffin file stays live for the other two.
    DeleteWriteResult second = vectors(table, 9, first, west);
    RowDelta delta = table.newRowDelta().validateFromSnapshot(table.currentSnapshot().snapshotId());
    second.deleteFiles().forEach(delta::addDeletes);
    second.rewrittenDeleteFiles().forEach(delta::removeDeletes);
    delta.commit();

    table.rewriteManifests().clusterBy(file -> "one").commit();
    // Last, so that the current snapshot has a DELETED entry.
    table.newOverwrite().deleteFile(south).addFile(data(table, zone(table, "south", 150))).commit();

    table.updateStatistics().setStatistics(statistics(table)).commit();
    table.updatePartitionStatistics().setPartitionStatistics(PartitionStatsHandler.computeAndWriteStatsFile(table)).commit();
    Expected.write(lake, table);
  }

  void history() throws Exception {
    String sibling = Lake.BUCKET + "warehouse/history_external";
    BaseTable table =
        encrypted("history", SIMPLE, PartitionSpec.builderFor(SIMPLE).identity("zone").build(),
            "write.metadata.compression-codec", "gzip", "write.object-storage.enabled", "true");
    Lake.Ops ops = (Lake.Ops) table.operations();
    ops.shiftKeyClock(-Duration.ofDays(800).toMillis()); // the first KEK is born 800 days ago
    List<DataFile> files = new ArrayList<>();
    for (int i = 1; i <= 12; i++) {
      if (i == 7) ops.shiftKeyClock(0); // and is now too old: Iceberg makes a second
      if (i == 8) table.updateProperties().set("write.data.path", sibling).commit();
      if (i == 11) table.updateProperties().remove("write.data.path").commit();
      DataFile file = data(table, zone(table, i % 2 == 0 ? "even" : "odd", 40 + 10 * i));
      files.add(file);
      if (i == 3) {
        table.newOverwrite().deleteFile(files.get(0)).deleteFile(files.get(1)).addFile(file).commit();
      } else if (i == 10) {
        table.newOverwrite().deleteFile(files.get(4)).addFile(file).commit();
      } else {
        append(table, file);
      }
    }
    data(table, zone(table, "odd", 30)); // never committed: its key is lost
    // Keeps snapshots 5 to 12, so both KEKs stay in use.
    table.expireSnapshots().expireOlderThan(Long.MAX_VALUE).retainLast(8).cleanupLevel(ExpireSnapshots.CleanupLevel.NONE).commit();
    Expected.write(lake, table, sibling);
  }

  void plain() throws Exception {
    BaseTable table = lake.createTable("plain", SIMPLE, PartitionSpec.unpartitioned(), Map.of("format-version", "2"));
    DataFile file = data(table, rows.make(table.schema(), size(500)));
    append(table, file, data(table, rows.make(table.schema(), size(120))));
    addDeletes(table, List.of(positionDeletes(table, FileFormat.PARQUET, file)));
    Expected.write(lake, table);
  }

  // Helpers.

  /** About count times the scale, varied by the seed. */
  int size(int count) {
    return (int) (count * scale * (1 + rows.random.nextDouble() / 10));
  }

  BaseTable encrypted(String name, Schema schema, PartitionSpec spec, String... props) {
    Map<String, String> all = pairs(props);
    all.put("format-version", "3");
    all.put("encryption.key-id", Lake.MASTER_KEY_ID);
    return lake.createTable(name, schema, spec, all);
  }

  static Map<String, String> pairs(String... flat) {
    Map<String, String> map = new HashMap<>();
    for (int i = 0; i < flat.length; i += 2) map.put(flat[i], flat[i + 1]);
    return map;
  }

  List<Record> zone(Table table, String zone, int count) {
    return rows.make(table.schema(), size(count), (row, i) -> row.setField("zone", zone));
  }

  static void append(Table table, DataFile... files) {
    AppendFiles append = table.newAppend();
    for (DataFile file : files) append.appendFile(file);
    append.commit();
  }

  static FileFormat format(Table table) {
    return FileFormat.fromString(table.properties().getOrDefault("write.format.default", "parquet"));
  }

  static EncryptedOutputFile output(Table table, FileFormat format, StructLike partition, String suffix) {
    OutputFileFactory names = OutputFileFactory.builderFor(table, 0, 0).format(format).suffix(suffix).build();
    return partition == null ? names.newOutputFile() : names.newOutputFile(partition);
  }

  /** Writes one data file. The rows must all be of one partition. */
  static DataFile data(Table table, List<Record> records, String... writerProps) throws IOException {
    return data(table, records, UnaryOperator.identity(), writerProps);
  }

  /** envelope may replace the output file, to change how it is encrypted. */
  static DataFile data(Table table, List<Record> records, UnaryOperator<EncryptedOutputFile> envelope, String... writerProps)
      throws IOException {
    PartitionKey partition = null;
    if (table.spec().isPartitioned()) {
      partition = new PartitionKey(table.spec(), table.schema());
      partition.partition(new InternalRecordWrapper(table.schema().asStruct()).wrap(records.get(0)));
    }
    DataWriter<Record> writer =
        new GenericFileWriterFactory.Builder(table).writerProperties(pairs(writerProps)).build()
            .newDataWriter(envelope.apply(output(table, format(table), partition, null)), table.spec(), partition);
    try (writer) {
      records.forEach(writer::write);
    }
    return writer.toDataFile();
  }

  static void addDeletes(Table table, List<DeleteFile> files) {
    RowDelta delta = table.newRowDelta();
    files.forEach(delta::addDeletes);
    delta.commit();
  }

  /** One position delete file for some rows of each data file, in an unpartitioned table. */
  DeleteFile positionDeletes(Table table, FileFormat format, DataFile... files) throws IOException {
    PositionDeleteWriter<Record> writer =
        new GenericFileWriterFactory.Builder(table).deleteFileFormat(format).build()
            .newPositionDeleteWriter(output(table, format, null, "deletes"), table.spec(), null);
    try (writer) {
      for (DataFile file : Arrays.stream(files).sorted(Comparator.comparing(DataFile::location)).toList()) {
        for (long pos = 0; pos < file.recordCount(); pos += 1 + rows.random.nextInt(12)) {
          writer.write(PositionDelete.<Record>create().set(file.location(), pos));
        }
      }
    }
    return writer.toDeleteFile();
  }

  /** One Puffin file with a vector for each data file, deleting about one row in every oneIn. */
  DeleteWriteResult vectors(Table table, int oneIn, List<DeleteFile> earlier, DataFile... files) throws IOException {
    DeleteLoader loader = new BaseDeleteLoader(file -> table.io().newInputFile(file));
    BaseDVFileWriter writer =
        new BaseDVFileWriter(
            OutputFileFactory.builderFor(table, 0, 0).format(FileFormat.PUFFIN).suffix("deletes").build(),
            path -> {
              List<DeleteFile> mine = earlier.stream().filter(d -> path.equals(d.referencedDataFile())).toList();
              return mine.isEmpty() ? null : loader.loadPositionDeletes(mine, path);
            });
    try (writer) {
      for (DataFile file : files) {
        for (long pos = 0; pos < file.recordCount(); pos++) {
          if (rows.random.nextInt(oneIn) == 0) {
            writer.delete(file.location(), pos, table.specs().get(file.specId()), file.partition());
          }
        }
      }
    }
    return writer.result();
  }

  /** Deletes the given rows by id, in the partition of the given data file. */
  static DeleteFile equalityDeletes(Table table, DataFile in, List<Record> victims) throws IOException {
    Schema ids = table.schema().select("id");
    StructLike partition = table.spec().isPartitioned() ? in.partition() : null;
    EqualityDeleteWriter<Record> writer =
        new GenericFileWriterFactory.Builder(table)
            .equalityFieldIds(new int[] {ids.findField("id").fieldId()}).equalityDeleteRowSchema(ids).build()
            .newEqualityDeleteWriter(output(table, format(table), partition, "deletes"), table.spec(), partition);
    try (writer) {
      victims.forEach(row -> writer.write(GenericRecord.create(ids).copy("id", row.getField("id"))));
    }
    return writer.toDeleteFile();
  }

  /** A theta sketch of "id". As in Spark's compute_table_stats, the output is io().newOutputFile. */
  StatisticsFile statistics(BaseTable table) throws IOException {
    UpdateSketch sketch = UpdateSketch.builder().build();
    try (CloseableIterable<Record> all = lake.rows(table, table.currentSnapshot().snapshotId())) {
      all.forEach(row -> sketch.update(Conversions.toByteBuffer(LongType.get(), row.getField("id"))));
    }
    Snapshot snapshot = table.currentSnapshot();
    String location = table.operations().metadataFileLocation(snapshot.snapshotId() + "-" + UUID.randomUUID() + ".stats");
    PuffinWriter writer = Puffin.write(table.io().newOutputFile(location)).createdBy(IcebergBuild.fullVersion()).build();
    try (writer) {
      writer.add(
          new Blob(
              StandardBlobTypes.APACHE_DATASKETCHES_THETA_V1,
              List.of(table.schema().findField("id").fieldId()),
              snapshot.snapshotId(),
              snapshot.sequenceNumber(),
              ByteBuffer.wrap(sketch.compact().toByteArray()),
              PuffinCompressionCodec.ZSTD,
              Map.of("ndv", Long.toString((long) sketch.getEstimate()))));
    }
    return new GenericStatisticsFile(
        snapshot.snapshotId(), location, writer.fileSize(), writer.footerSize(),
        GenericBlobMetadata.from(writer.writtenBlobsMetadata()));
  }
}
