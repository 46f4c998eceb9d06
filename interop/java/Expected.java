import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.DigestOutputStream;
import java.security.MessageDigest;
import java.util.*;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.apache.iceberg.*;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.encryption.*;
import org.apache.iceberg.formats.FormatModelRegistry;
import org.apache.iceberg.io.*;
import org.apache.iceberg.types.Types;

/** Writes expected.json by reading a table back from disk, through Iceberg, with only keys.json. */
final class Expected {
  private final Lake lake;
  private final Map<String, ObjectNode> files = new TreeMap<>();

  private Expected(Lake lake) {
    this.lake = lake;
  }

  /** otherFolders: locations outside the table's folder where it also keeps files. */
  static void write(Lake lake, BaseTable written, String... otherFolders) throws Exception {
    String current = written.operations().refresh().metadataFileLocation();
    ObjectNode out = new Expected(lake).describe(written.name(), current, otherFolders);
    Lake.writeJson(lake.path(written.location()).resolve("expected.json"), out);
    System.out.printf(
        "%s: %d snapshots, %d files, %d orphans%n",
        written.name(), out.get("snapshots").size(), out.get("files").size(), out.get("orphans").size());
  }

  private ObjectNode describe(String name, String current, String[] otherFolders) throws Exception {
    BaseTable table = lake.load(current);
    TreeSet<String> onDisk = new TreeSet<>();
    for (String folder : Stream.concat(Stream.of(table.location()), Stream.of(otherFolders)).toList()) {
      try (Stream<Path> walk = Files.walk(lake.path(folder))) {
        walk.filter(Files::isRegularFile).forEach(p -> onDisk.add(lake.location(p)));
      }
    }
    TreeSet<String> metadataFiles = new TreeSet<>(Comparator.comparing(s -> s.substring(s.lastIndexOf('/'))));
    onDisk.stream().filter(s -> s.endsWith(".metadata.json")).forEach(metadataFiles::add);

    ObjectNode out = Lake.JSON.createObjectNode();
    out.put("table", name).put("location", table.location());
    out.put("written_by", IcebergBuild.fullVersion());
    out.put("format_version", table.operations().current().formatVersion());
    out.put("encrypted", table.encryption() instanceof StandardEncryptionManager);
    out.put("current_metadata", current);
    out.put("current_snapshot_id", table.currentSnapshot() == null ? null : table.currentSnapshot().snapshotId());
    metadataFiles.forEach(out.putArray("metadata_files")::add);

    // Newest metadata first, so each snapshot is read through the newest file that still has it.
    Map<Long, ObjectNode> snapshots = new HashMap<>();
    for (String metadata : metadataFiles.descendingSet()) {
      BaseTable version = lake.load(metadata);
      boolean expired = !metadata.equals(current);
      for (Snapshot snapshot : version.snapshots()) {
        if (!snapshots.containsKey(snapshot.snapshotId())) {
          snapshots.put(snapshot.snapshotId(), snapshot(version, snapshot, expired).put("metadata", metadata));
        }
      }
      for (StatisticsFile f : version.statisticsFiles()) {
        file(lake.io.newInputFile(f.path()), "statistics", FileFormat.PUFFIN, f.fileSizeInBytes(), expired);
      }
      for (PartitionStatisticsFile f : version.partitionStatisticsFiles()) {
        InputFile in = lake.io.newInputFile(f.path());
        FileFormat format = FileFormat.fromFileName(f.path());
        countRecords(file(in, "statistics", format, f.fileSizeInBytes(), expired), in, format, null);
      }
    }
    out.putArray("snapshots")
        .addAll(snapshots.values().stream().sorted(Comparator.comparingLong(s -> s.get("sequence_number").asLong())).toList());
    out.putArray("files").addAll(files.values());

    ArrayNode orphans = out.putArray("orphans");
    for (String location : onDisk) {
      if (!files.containsKey(location) && !metadataFiles.contains(location) && !location.endsWith("/expected.json")) {
        orphans.addObject().put("location", location).put("envelope", envelope(location))
            .put("stored_size", Files.size(lake.path(location)));
      }
    }
    return out;
  }

  private ObjectNode snapshot(BaseTable table, Snapshot snapshot, boolean expired) throws Exception {
    ObjectNode out = Lake.JSON.createObjectNode();
    out.put("id", snapshot.snapshotId()).put("sequence_number", snapshot.sequenceNumber());
    out.put("operation", snapshot.operation()).put("expired", expired);
    ArrayNode refs = out.putArray("refs");
    new TreeMap<>(table.refs()).forEach((ref, to) -> {
      if (!expired && to.snapshotId() == snapshot.snapshotId()) refs.add(ref);
    });
    digest(out, "row_count", lake.rows(table, snapshot.snapshotId()), true);

    FileIO io = table.io();
    Set<String> used = new TreeSet<>(List.of(snapshot.manifestListLocation()));
    file(manifestList(table, snapshot), "manifest-list", FileFormat.AVRO, null, expired);
    for (ManifestFile manifest : snapshot.allManifests(io)) {
      used.add(manifest.path());
      FileFormat format = FileFormat.fromFileName(manifest.path());
      ObjectNode entry = file(io.newInputFile(manifest), "manifest", format, manifest.length(), expired);
      if (format == FileFormat.PARQUET) countRecords(entry, io.newInputFile(manifest), format, null);
      if (manifest.content() == ManifestContent.DATA) {
        try (var reader = ManifestFiles.read(manifest, io, table.specs())) {
          for (DataFile f : reader) {
            used.add(f.location());
            content(table, f, io.newInputFile(f), "data", expired);
          }
        }
      } else {
        try (var reader = ManifestFiles.readDeleteManifest(manifest, io, table.specs())) {
          for (DeleteFile f : reader) {
            used.add(f.location());
            if (f.format() == FileFormat.PUFFIN) {
              vector(f, io.newInputFile(f), expired);
            } else {
              boolean equality = f.content() == FileContent.EQUALITY_DELETES;
              content(table, f, io.newInputFile(f), equality ? "equality-deletes" : "position-deletes", expired);
            }
          }
        }
      }
    }
    used.forEach(out.putArray("files")::add);
    return out;
  }

  private static InputFile manifestList(BaseTable table, Snapshot snapshot) {
    return table.io().newInputFile(
        new ManifestListFile() {
          public String location() {
            return snapshot.manifestListLocation();
          }

          public String encryptionKeyID() {
            return snapshot.keyId();
          }

          public java.nio.ByteBuffer decryptKeyMetadata(EncryptionManager em) {
            return EncryptionUtil.decryptManifestListKeyMetadata(this, em);
          }
        });
  }

  private void content(Table table, ContentFile<?> f, InputFile in, String kind, boolean expired) throws Exception {
    ObjectNode out = file(in, kind, f.format(), f.fileSizeInBytes(), expired);
    if (!out.has("record_count")) {
      countRecords(out, lake.readable(in), f.format(), kind.equals("position-deletes") ? null : table.schema().select("id"));
      if (out.get("record_count").asLong() != f.recordCount()) {
        throw new IllegalStateException("record count differs from the manifest's: " + f.location());
      }
    }
  }

  private void vector(DeleteFile f, InputFile in, boolean expired) throws Exception {
    ArrayNode vectors = file(in, "deletion-vector", f.format(), f.fileSizeInBytes(), expired).withArray("vectors");
    for (var seen : vectors) {
      if (seen.get("content_offset").asLong() == f.contentOffset()) return;
    }
    vectors.addObject().put("referenced_data_file", f.referencedDataFile())
        .put("content_offset", f.contentOffset()).put("content_size", f.contentSizeInBytes())
        .put("cardinality", f.recordCount());
  }

  private ObjectNode file(InputFile in, String kind, FileFormat format, Long recordedSize, boolean expired) throws Exception {
    ObjectNode out = files.get(in.location());
    if (out != null) return out;
    out = Lake.JSON.createObjectNode();
    files.put(in.location(), out);
    String envelope = envelope(in.location());
    out.put("location", in.location()).put("kind", kind).put("format", format.name().toLowerCase(Locale.ROOT));
    out.put("envelope", envelope).put("expired", expired);
    out.put("stored_size", Files.size(lake.path(in.location()))).put("recorded_size", recordedSize);
    if (in instanceof NativeEncryptionInputFile encrypted) {
      out.put("key_length", encrypted.keyMetadata().encryptionKey().remaining());
      out.put("key_metadata_file_length", encrypted.keyMetadata().fileLength());
    }
    if (!envelope.equals("parquet")) {
      MessageDigest sha = MessageDigest.getInstance("SHA-256");
      try (InputStream plain = in.newStream()) {
        out.put("plaintext_size", plain.transferTo(new DigestOutputStream(OutputStream.nullOutputStream(), sha)));
      }
      out.put("plaintext_sha256", HexFormat.of().formatHex(sha.digest()));
    }
    return out;
  }

  private String envelope(String location) {
    return switch (lake.magic(location)) {
      case "AGS1" -> "ags1";
      case "PARE" -> "parquet";
      default -> "none";
    };
  }

  private static void countRecords(ObjectNode out, InputFile in, FileFormat format, Schema ids) throws Exception {
    Schema projection = ids != null ? ids : new Schema(Types.NestedField.optional(999_999, "absent", Types.LongType.get()));
    digest(out, "record_count", FormatModelRegistry.readBuilder(format, Record.class, in).project(projection).build(), ids != null);
  }

  private static void digest(ObjectNode out, String countField, CloseableIterable<Record> rows, boolean hasIds) throws Exception {
    LongStream.Builder read = LongStream.builder();
    try (rows) {
      for (Record row : rows) read.add(hasIds ? (Long) row.getField("id") : 0);
    }
    long[] ids = read.build().sorted().toArray();
    out.put(countField, ids.length);
    if (hasIds) {
      MessageDigest sha = MessageDigest.getInstance("SHA-256");
      for (int i = 0; i < ids.length; i++) {
        if (i > 0 && ids[i] == ids[i - 1]) throw new IllegalStateException("id " + ids[i] + " twice");
        sha.update(((i > 0 ? "\n" : "") + ids[i]).getBytes(StandardCharsets.US_ASCII));
      }
      out.put("id_sum", LongStream.of(ids).sum()).put("id_sha256", HexFormat.of().formatHex(sha.digest()));
    }
  }
}
