import static org.apache.iceberg.types.Types.NestedField.optional;
import static org.apache.iceberg.types.Types.NestedField.required;

import java.io.IOException;
import java.util.*;
import org.apache.iceberg.*;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.data.parquet.GenericParquetWriter;
import org.apache.iceberg.encryption.*;
import org.apache.iceberg.expressions.Literal;
import org.apache.iceberg.io.FileAppender;
import org.apache.iceberg.parquet.Parquet;
import org.apache.iceberg.types.Types.*;

/** The small tables of WriteTables that cover each format version, its deletes and its types. */
final class VersionTables {
  private static final Schema SIMPLE = WriteTables.SIMPLE;
  private static final PartitionSpec NONE = PartitionSpec.unpartitioned();
  private static final PartitionSpec BY_ZONE = PartitionSpec.builderFor(SIMPLE).identity("zone").build();

  private final WriteTables w;

  VersionTables(WriteTables w) {
    this.w = w;
  }

  void all() throws Exception {
    for (BaseTable table :
        List.of(plainV1(), plainV3(), positionDeletes(), upgraded(), parquetInAgs1(), typesV3(), v4(), v4Plain())) {
      Expected.write(w.lake, table);
    }
  }

  private BaseTable plainV1() throws IOException {
    BaseTable table = plain("plain_v1", 1, BY_ZONE);
    DataFile east = zone(table, "east");
    WriteTables.append(table, east, zone(table, "west"));
    table.newOverwrite().deleteFile(east).addFile(zone(table, "east")).commit();
    return table;
  }

  private BaseTable plainV3() throws IOException {
    BaseTable table = plain("plain_v3", 3, BY_ZONE);
    appendWithVectors(table);
    return table;
  }

  private BaseTable positionDeletes() throws IOException {
    BaseTable table = plain("position_deletes", 2, NONE);
    List<Record> rows = w.zone(table, "south", 200);
    DataFile a = zone(table, "east"), b = zone(table, "west"), c = zone(table, "north");
    DataFile d = WriteTables.data(table, rows);
    WriteTables.append(table, a, b, c, d);
    WriteTables.addDeletes(table,
        List.of(w.positionDeletes(table, FileFormat.PARQUET, a, b, c), w.positionDeletes(table, FileFormat.AVRO, a)));
    WriteTables.addDeletes(table,
        List.of(w.positionDeletes(table, FileFormat.AVRO, b, c), deletesWithRows(table, d, rows)));
    return table;
  }

  /** Iceberg 1.12's delete writers dropped the "row" column, so its plain file writer stands in. */
  private DeleteFile deletesWithRows(Table table, DataFile file, List<Record> rows) throws IOException {
    Schema schema =
        new Schema(
            MetadataColumns.DELETE_FILE_PATH,
            MetadataColumns.DELETE_FILE_POS,
            required(MetadataColumns.DELETE_FILE_ROW_FIELD_ID, "row", table.schema().asStruct()));
    EncryptedOutputFile out = WriteTables.output(table, FileFormat.PARQUET, null, "deletes-with-rows");
    FileAppender<Record> writer =
        Parquet.write(out).schema(schema).meta("delete-type", "position")
            .metricsConfig(MetricsConfig.forPositionDelete())
            .createWriterFunc(GenericParquetWriter::create).build();
    try (writer) {
      for (int pos = 0; pos < rows.size(); pos += 4) {
        writer.add(GenericRecord.create(schema).copy("file_path", file.location(), "pos", (long) pos, "row", rows.get(pos)));
      }
    }
    return FileMetadata.deleteFileBuilder(table.spec()).ofPositionDeletes()
        .withInputFile(out.encryptingOutputFile().toInputFile()).withMetrics(writer.metrics()).build();
  }

  /** Plain v2, then encrypted v2 (only creating such a table is refused), then v3. */
  private BaseTable upgraded() throws IOException {
    BaseTable table = plain("upgraded", 2, NONE);
    DataFile before = zone(table, "east");
    WriteTables.append(table, before);
    WriteTables.addDeletes(table, List.of(w.positionDeletes(table, FileFormat.PARQUET, before)));

    table.updateProperties().set("encryption.key-id", Lake.MASTER_KEY_ID).commit();
    ((Lake.Ops) table.operations()).reloadEncryption();
    DataFile a = zone(table, "west"), b = zone(table, "north");
    WriteTables.append(table, a, b);
    WriteTables.addDeletes(table,
        List.of(w.positionDeletes(table, FileFormat.PARQUET, a, b), w.positionDeletes(table, FileFormat.AVRO, b)));

    table.updateProperties().set("format-version", "3").commit();
    appendWithVectors(table);
    return table;
  }

  private BaseTable parquetInAgs1() throws IOException {
    BaseTable table = w.encrypted("parquet_in_ags1", SIMPLE, NONE, Lake.PARQUET_IN_AGS1, "true");
    List<NativeEncryptionKeyMetadata> key = new ArrayList<>();
    DataFile written =
        WriteTables.data(table, w.zone(table, "east", 600), out -> {
          key.add((NativeEncryptionKeyMetadata) out.keyMetadata());
          return EncryptedFiles.encryptedOutput(out.encryptingOutputFile(), out.keyMetadata());
        });
    // The Parquet writer reports its plaintext length, with which the last block cannot be read.
    long stored = w.lake.io.newInputFile(written.location()).getLength();
    DataFile wrapped =
        DataFiles.builder(NONE).copy(written).withFileSizeInBytes(stored)
            .withEncryptionKeyMetadata(key.get(0).copyWithLength(stored)).build();
    WriteTables.append(table, wrapped, zone(table, "west"));
    return table;
  }

  private BaseTable typesV3() throws IOException {
    Schema schema =
        new Schema(
            required(1, "id", LongType.get()),
            optional(2, "at_ns", TimestampNanoType.withoutZone()),
            optional(3, "at_ns_utc", TimestampNanoType.withZone()),
            optional(4, "doc", VariantType.get()),
            optional(5, "nothing", UnknownType.get()),
            optional(6, "shape", GeometryType.crs84()),
            optional(7, "place", GeographyType.crs84()));
    BaseTable table = w.encrypted("types_v3", schema, NONE);
    appendEachFormat(table);
    table.updateSchema()
        .addColumn("grade", StringType.get(), Literal.of("ungraded"))
        .addRequiredColumn("copies", IntegerType.get(), Literal.of(1))
        .commit();
    appendEachFormat(table);
    return table;
  }

  private void appendEachFormat(Table table) throws IOException {
    List<DataFile> files = new ArrayList<>();
    for (String format : List.of("avro", "parquet")) {
      table.updateProperties().set("write.format.default", format).commit();
      files.add(WriteTables.data(table, w.rows.make(table.schema(), w.size(120))));
    }
    WriteTables.append(table, files.toArray(DataFile[]::new));
  }

  /** Starts as v3, so that its manifest lists name both Avro and Parquet manifests. */
  private BaseTable v4() throws IOException {
    BaseTable table = w.encrypted("v4", SIMPLE, BY_ZONE);
    WriteTables.append(table, zone(table, "north"));
    table.updateProperties().set("format-version", "4").commit();
    DataFile south = zone(table, "south");
    WriteTables.append(table, south);
    appendWithVectors(table);
    table.newOverwrite().deleteFile(south).addFile(zone(table, "south")).commit();
    return table;
  }

  private BaseTable v4Plain() throws IOException {
    BaseTable table = plain("v4_plain", 4, NONE);
    appendWithVectors(table);
    return table;
  }

  /** Two snapshots: two data files, then one Puffin file with a vector for each. */
  private void appendWithVectors(Table table) throws IOException {
    DataFile east = zone(table, "east"), west = zone(table, "west");
    WriteTables.append(table, east, west);
    WriteTables.addDeletes(table, w.vectors(table, 5, List.of(), east, west).deleteFiles());
  }

  private BaseTable plain(String name, int version, PartitionSpec spec) {
    return w.lake.createTable(name, SIMPLE, spec, Map.of("format-version", Integer.toString(version)));
  }

  private DataFile zone(Table table, String zone) throws IOException {
    return WriteTables.data(table, w.zone(table, zone, 200));
  }
}
