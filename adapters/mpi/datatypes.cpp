#include "datatypes.hpp"

#include <algorithm>
#include <atomic>
#include <deque>
#include <mutex>
#include <vector>

#include "call_record.hpp"

namespace tutti::mpi {
namespace {

enum class Kind : std::uint8_t { is_signed, is_unsigned, is_real };

struct PredefinedType {
  Predefined name;
  Family family;
  Kind kind = Kind::is_signed;
};

/// Any other type still moves, and only takes longer to look up.
constexpr auto predefined_types = std::to_array<PredefinedType>({
    {{"mpi_char", 0x4c000101, 0x243}, Family::none},
    {{"mpi_packed", 0x4c00010f, 0x207}, Family::none},
    {{"mpi_character", 0x4c00011a, 0x21e}, Family::none},
    {{"mpi_logical", 0x4c00041d, 0x218}, Family::logical},
    {{"mpi_byte", 0x4c00010d, 0x247}, Family::byte, Kind::is_unsigned},
    {{"mpi_signed_char", 0x4c000118, 0x244}, Family::c_integer},
    {{"mpi_short", 0x4c000203, 0x208}, Family::c_integer},
    {{"mpi_int", 0x4c000405, 0x209}, Family::c_integer},
    {{"mpi_long", 0x4c000807, 0x20a}, Family::c_integer},
    {{"mpi_long_long_int", 0x4c000809, 0x20b}, Family::c_integer},
    {{"mpi_int8_t", 0x4c000137, 0x240}, Family::c_integer},
    {{"mpi_int16_t", 0x4c000238, 0x248}, Family::c_integer},
    {{"mpi_int32_t", 0x4c000439, 0x250}, Family::c_integer},
    {{"mpi_int64_t", 0x4c00083a, 0x258}, Family::c_integer},
    {{"mpi_unsigned_char", 0x4c000102, 0x245}, Family::c_integer, Kind::is_unsigned},
    {{"mpi_unsigned_short", 0x4c000204, 0x20c}, Family::c_integer, Kind::is_unsigned},
    {{"mpi_unsigned", 0x4c000406, 0x20d}, Family::c_integer, Kind::is_unsigned},
    {{"mpi_unsigned_long", 0x4c000808, 0x20e}, Family::c_integer, Kind::is_unsigned},
    {{"mpi_unsigned_long_long", 0x4c000819, 0x20f}, Family::c_integer, Kind::is_unsigned},
    {{"mpi_uint8_t", 0x4c00013b, 0x241}, Family::c_integer, Kind::is_unsigned},
    {{"mpi_uint16_t", 0x4c00023c, 0x249}, Family::c_integer, Kind::is_unsigned},
    {{"mpi_uint32_t", 0x4c00043d, 0x251}, Family::c_integer, Kind::is_unsigned},
    {{"mpi_uint64_t", 0x4c00083e, 0x259}, Family::c_integer, Kind::is_unsigned},
    {{"mpi_integer", 0x4c00041b, 0x219}, Family::other_integer},
    {{"mpi_integer1", 0x4c00012d, 0x2c1}, Family::other_integer},
    {{"mpi_integer2", 0x4c00022f, 0x2c9}, Family::other_integer},
    {{"mpi_integer4", 0x4c000430, 0x2d1}, Family::other_integer},
    {{"mpi_integer8", 0x4c000831, 0x2d9}, Family::other_integer},
    {{"mpi_aint", 0x4c000843, 0x201}, Family::other_integer},
    {{"mpi_offset", 0x4c000844, 0x203}, Family::other_integer},
    {{"mpi_count", 0x4c000845, 0x202}, Family::other_integer},
    {{"mpi_float", 0x4c00040a, 0x210}, Family::real, Kind::is_real},
    {{"mpi_double", 0x4c00080b, 0x214}, Family::real, Kind::is_real},
    {{"mpi_real", 0x4c00041c, 0x21a}, Family::real, Kind::is_real},
    {{"mpi_real4", 0x4c000427, 0x2d2}, Family::real, Kind::is_real},
    {{"mpi_real8", 0x4c000829, 0x2da}, Family::real, Kind::is_real},
    {{"mpi_dblprec", 0x4c00081f, 0x21c}, Family::real, Kind::is_real},
    {{"mpi_cplex", 0x4c00081e, 0x21b}, Family::complex, Kind::is_real},
    {{"mpi_dblcplex", 0x4c001022, 0x21d}, Family::complex, Kind::is_real},
    {{"mpi_complex8", 0x4c000828, 0x2db}, Family::complex, Kind::is_real},
    {{"mpi_complex16", 0x4c00102a, 0x2e3}, Family::complex, Kind::is_real},
    {{"mpi_c_float_complex", 0x4c000840, 0x212}, Family::complex, Kind::is_real},
    {{"mpi_c_double_complex", 0x4c001041, 0x216}, Family::complex, Kind::is_real},
    {{"mpi_cxx_cplex", 0x4c000834, 0x213}, Family::complex, Kind::is_real},
    {{"mpi_cxx_dblcplex", 0x4c001035, 0x217}, Family::complex, Kind::is_real},
    {{"mpi_c_bool", 0x4c00013f, 0x238}, Family::boolean},
    {{"mpi_cxx_bool", 0x4c000133, 0x239}, Family::boolean},
    {{"mpi_float_int", 0x8c000000, 0x228}, Family::with_int, Kind::is_real},
    {{"mpi_double_int", 0x8c000001, 0x229}, Family::with_int, Kind::is_real},
    {{"mpi_long_int", 0x8c000002, 0x22a}, Family::with_int},
    {{"mpi_short_int", 0x8c000003, 0x22c}, Family::with_int},
    {{"mpi_2int", 0x4c000816, 0x22b}, Family::with_int},
    {{"mpi_2integer", 0x4c000820, 0x232}, Family::with_number},
    {{"mpi_2real", 0x4c000821, 0x230}, Family::with_number, Kind::is_real},
    {{"mpi_2dblprec", 0x4c001023, 0x231}, Family::with_number, Kind::is_real},
});

/// Open addressing. Written only by learn_datatypes.
constinit std::array<Datatype, 256> known_types{};

Datatype& slot_of(Handle handle) {
  std::size_t index = index_for(handle, 8);
  while (known_types[index].handle != handle && known_types[index].handle != 0)
    index = (index + 1) % known_types.size();
  return known_types[index];
}

/// False if tutti has no such numbers.
bool find_numbers(const PredefinedType& given, Datatype& type) {
  const bool is_double = given.family == Family::complex || given.family == Family::with_number;
  const std::int64_t size = is_double                          ? type.size / 2
                            : given.family == Family::with_int ? type.size - std::int64_t{sizeof(int)}
                                                               : type.size;
  if (given.kind == Kind::is_real) {
    type.numbers = size == 4 ? TUTTI_FLOAT32 : TUTTI_FLOAT64;
    return size == 4 || size == 8;
  }
  const int width = std::countr_zero(static_cast<std::uint64_t>(size));
  if (size != 1 << std::min(width, given.family == Family::boolean ? 0 : 3)) return false;
  type.numbers = given.family == Family::boolean
                     ? TUTTI_BOOL
                     : static_cast<tutti_type>(2 * width + (given.kind == Kind::is_unsigned ? 1 : 0));
  return true;
}

/// The caller owns its layout.
Datatype describe(Handle handle) {
  Datatype type{bounds_of(handle), handle};
  if (type.size <= 0) return type;
  Flattened flattened = flatten(handle, type);
  type.layout = flattened.layout.release();
  type.is_run = flattened.is_run;
  return type;
}

/// What a derived type's attribute points at.
struct TypeRecord {
  std::atomic<Handle> handle = 0;  ///< Set while the type lives and is committed.
  Datatype type;
};

struct TypeRecords {
  std::mutex describing;       ///< Or one thread's attribute could replace the record that another is using.
  std::mutex mutex;            ///< For the two lists. No call to MPI is made under it.
  std::deque<TypeRecord> all;  ///< None is ever freed, so `recent_records` needs no lock.
  std::vector<TypeRecord*> unused;
  int key = 0;
};

TypeRecords& type_records() {
  static auto* const own = new TypeRecords;
  return *own;
}

constinit std::array<std::atomic<const TypeRecord*>, 1024> recent_records{};

TypeRecord& take_record() {
  TypeRecords& records = type_records();
  const std::scoped_lock lock(records.mutex);
  if (records.unused.empty()) return records.all.emplace_back();
  TypeRecord& record = *records.unused.back();
  records.unused.pop_back();
  return record;
}

int delete_record(Handle /*type*/, int /*key*/, void* value, void* /*context*/) {
  auto* record = static_cast<TypeRecord*>(value);
  record->handle = 0;
  ++freed_objects;
  core.layout_free(const_cast<tutti_layout*>(record->type.layout));
  const std::scoped_lock lock(type_records().mutex);
  type_records().unused.push_back(record);
  return 0;
}

[[gnu::noinline]] Datatype ask_about(Handle handle) {
  if (handle == 0 || handle == pmpi.no_type) return {};
  // Unlike a question about the type, this gives its error to no handler of the program's.
  std::array<std::byte, 2> nothing{};
  int position = 0;
  const bool is_committed = pmpi.Pack(nothing.data(), 0, handle, &nothing[1], 0, &position, pmpi.alone) == 0;
  if (!is_committed && pmpi.vendor == Vendor::mpich) return {};

  const std::scoped_lock lock(type_records().describing);
  TypeRecord* record = nullptr;
  int found = 0;
  pmpi.Type_get_attr(handle, type_records().key, static_cast<void*>(&record), &found);
  if (found == 0) {
    record = &take_record();
    record->type = describe(handle);
    record->type.is_derived = true;
    pmpi.Type_set_attr(handle, type_records().key, record);
  }
  if (record->handle == 0) record->type.is_committed = is_committed;
  if (is_committed) {
    record->handle = handle;
    recent_records[index_for(handle, 10)] = record;
  }
  return record->type;
}

}  // namespace

void learn_datatypes() {
  pmpi.Type_create_keyval(never_copy, delete_record, &type_records().key, nullptr);
  for (const PredefinedType& given : predefined_types) {
    const Handle handle = pmpi.predefined(given.name);
    // Any other question would end the job if this build lacks Fortran's or C++'s types.
    if (int size = 0; handle == 0 || pmpi.Pack_size(1, handle, pmpi.alone, &size) != 0 || size <= 0) continue;
    Datatype type = describe(handle);
    if (type.layout == nullptr) continue;
    if (find_numbers(given, type)) type.family = given.family;
    slot_of(handle) = type;
  }
}

const Datatype& predefined_type(Word word) { return slot_of(pmpi.handle(word)); }

Datatype datatype_of(Word word) {
  if (const Datatype& known = predefined_type(word); known.handle != 0) return known;
  const Handle handle = pmpi.handle(word);
  const TypeRecord* recent = recent_records[index_for(handle, 10)].load(std::memory_order_acquire);
  return recent != nullptr && handle != 0 && recent->handle.load(std::memory_order_acquire) == handle
             ? recent->type
             : ask_about(handle);
}

}  // namespace tutti::mpi
