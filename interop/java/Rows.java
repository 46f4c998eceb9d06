import java.math.BigDecimal;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.time.*;
import java.util.*;
import java.util.function.ObjIntConsumer;
import org.apache.iceberg.Schema;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.types.Type;
import org.apache.iceberg.types.Types;
import org.apache.iceberg.variants.*;

/** Seeded rows for any schema. The "id" column is unique; one optional value in seven is null. */
final class Rows {
  static final String[] WORDS =
      "alder birch cedar elm fir hazel juniper larch maple oak pine rowan spruce willow yew érable 松 берёза".split(" ");

  final Random random;
  private long lastId;

  Rows(long seed) {
    random = new Random(seed);
    lastId = random.nextInt(1_000_000);
  }

  /** adjust may change each row; it is given the row's position. */
  List<Record> make(Schema schema, int count, ObjIntConsumer<Record> adjust) {
    List<Record> rows = new ArrayList<>();
    for (int i = 0; i < count; i++) {
      Record row = (Record) value(schema.asStruct());
      row.setField("id", lastId += 1 + random.nextInt(5));
      adjust.accept(row, i);
      rows.add(row);
    }
    return rows;
  }

  List<Record> make(Schema schema, int count) {
    return make(schema, count, (row, i) -> {});
  }

  String word() {
    return WORDS[random.nextInt(WORDS.length)];
  }

  byte[] bytes(int n) {
    byte[] b = new byte[n];
    random.nextBytes(b);
    return b;
  }

  private Object maybe(boolean optional, Type type) {
    return optional && random.nextInt(7) == 0 ? null : value(type);
  }

  private Object value(Type type) {
    switch (type.typeId()) {
      case BOOLEAN: return random.nextBoolean();
      case INTEGER: return random.nextInt(2001) - 1000;
      case LONG: return random.nextLong();
      case FLOAT: return (random.nextInt(20001) - 10000) / 8f;
      case DOUBLE: return random.nextGaussian() * 1000;
      case DATE: return LocalDate.ofEpochDay(random.nextInt(22000) - 1000);
      case TIME: return LocalTime.ofNanoOfDay(random.nextLong(86_400_000_000L) * 1000);
      case STRING: return word() + " " + word();
      case UUID: return new UUID(random.nextLong(), random.nextLong());
      case FIXED: return bytes(((Types.FixedType) type).length());
      case BINARY: return ByteBuffer.wrap(bytes(random.nextInt(24)));
      case TIMESTAMP: return timestamp(((Types.TimestampType) type).shouldAdjustToUTC(), 1000);
      case TIMESTAMP_NANO: return timestamp(((Types.TimestampNanoType) type).shouldAdjustToUTC(), 1);
      case DECIMAL:
        Types.DecimalType decimal = (Types.DecimalType) type;
        BigInteger digits = new BigInteger(decimal.precision() * 3, random);
        return new BigDecimal(random.nextBoolean() ? digits : digits.negate(), decimal.scale());
      case UNKNOWN: return null;
      case VARIANT: return variant();
      case GEOMETRY, GEOGRAPHY: // a point, as well-known binary
        return ByteBuffer.allocate(21).order(ByteOrder.LITTLE_ENDIAN).put((byte) 1).putInt(1)
            .putDouble(random.nextInt(360) - 180).putDouble(random.nextInt(180) - 90).flip();
      case LIST:
        Types.ListType listType = type.asListType();
        List<Object> list = new ArrayList<>();
        for (int n = random.nextInt(4); n > 0; n--) {
          list.add(maybe(listType.isElementOptional(), listType.elementType()));
        }
        return list;
      case MAP:
        Types.MapType mapType = type.asMapType();
        Map<Object, Object> map = new LinkedHashMap<>();
        for (int n = random.nextInt(3); n > 0; n--) {
          map.put(value(mapType.keyType()), maybe(mapType.isValueOptional(), mapType.valueType()));
        }
        return map;
      case STRUCT:
        Record struct = GenericRecord.create(type.asStructType());
        for (Types.NestedField field : type.asStructType().fields()) {
          struct.setField(field.name(), maybe(field.isOptional(), field.type()));
        }
        return struct;
      default: throw new IllegalArgumentException("no generator for " + type);
    }
  }

  private Variant variant() {
    VariantMetadata names = Variants.metadata("count", "tree");
    ShreddedObject object = Variants.object(names);
    object.put("count", Variants.of(random.nextInt(1000)));
    object.put("tree", Variants.of(word()));
    return Variant.of(names, random.nextInt(3) == 0 ? Variants.of(word()) : object);
  }

  private Object timestamp(boolean utc, int stepNanos) {
    LocalDateTime t =
        LocalDateTime.ofEpochSecond(
            random.nextInt(1_800_000_000), random.nextInt(1_000_000_000 / stepNanos) * stepNanos, ZoneOffset.UTC);
    return utc ? t.atOffset(ZoneOffset.UTC) : t;
  }
}
