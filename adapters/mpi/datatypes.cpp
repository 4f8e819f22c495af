#include "datatypes.hpp"

#include <algorithm>
#include <string>
#include <vector>

namespace tutti::mpi {
namespace {

struct PredefinedType {
  const char* openmpi;
  std::uint32_t mpich;
  Family family;
  bool is_unsigned = false;
};

/// Any other type still moves, and only takes longer to look up.
constexpr auto predefined_types = std::to_array<PredefinedType>({
    {"char", 0x4c000101, Family::none},
    {"packed", 0x4c00010f, Family::none},
    {"character", 0x4c00011a, Family::none},
    {"logical", 0x4c00041d, Family::none},  // Compilers differ on the bits of true.
    {"byte", 0x4c00010d, Family::byte, true},
    {"signed_char", 0x4c000118, Family::c_integer},
    {"short", 0x4c000203, Family::c_integer},
    {"int", 0x4c000405, Family::c_integer},
    {"long", 0x4c000807, Family::c_integer},
    {"long_long_int", 0x4c000809, Family::c_integer},
    {"int8_t", 0x4c000137, Family::c_integer},
    {"int16_t", 0x4c000238, Family::c_integer},
    {"int32_t", 0x4c000439, Family::c_integer},
    {"int64_t", 0x4c00083a, Family::c_integer},
    {"unsigned_char", 0x4c000102, Family::c_integer, true},
    {"unsigned_short", 0x4c000204, Family::c_integer, true},
    {"unsigned", 0x4c000406, Family::c_integer, true},
    {"unsigned_long", 0x4c000808, Family::c_integer, true},
    {"unsigned_long_long", 0x4c000819, Family::c_integer, true},
    {"uint8_t", 0x4c00013b, Family::c_integer, true},
    {"uint16_t", 0x4c00023c, Family::c_integer, true},
    {"uint32_t", 0x4c00043d, Family::c_integer, true},
    {"uint64_t", 0x4c00083e, Family::c_integer, true},
    {"integer", 0x4c00041b, Family::other_integer},
    {"integer1", 0x4c00012d, Family::other_integer},
    {"integer2", 0x4c00022f, Family::other_integer},
    {"integer4", 0x4c000430, Family::other_integer},
    {"integer8", 0x4c000831, Family::other_integer},
    {"aint", 0x4c000843, Family::other_integer},
    {"offset", 0x4c000844, Family::other_integer},
    {"count", 0x4c000845, Family::other_integer},
    {"float", 0x4c00040a, Family::real},
    {"double", 0x4c00080b, Family::real},
    {"real", 0x4c00041c, Family::real},
    {"real4", 0x4c000427, Family::real},
    {"real8", 0x4c000829, Family::real},
    {"dblprec", 0x4c00081f, Family::real},
    {"cplex", 0x4c00081e, Family::complex},
    {"dblcplex", 0x4c001022, Family::complex},
    {"complex8", 0x4c000828, Family::complex},
    {"complex16", 0x4c00102a, Family::complex},
    {"c_float_complex", 0x4c000840, Family::complex},
    {"c_double_complex", 0x4c001041, Family::complex},
    {"cxx_cplex", 0x4c000834, Family::complex},
    {"cxx_dblcplex", 0x4c001035, Family::complex},
    {"c_bool", 0x4c00013f, Family::boolean},
    {"cxx_bool", 0x4c000133, Family::boolean},
});

constexpr unsigned families(auto... members) { return (0U | ... | (1U << static_cast<unsigned>(members))); }

struct PredefinedOperator {
  const char* openmpi;
  std::uint32_t mpich;
  tutti_operator op;
  unsigned families;
};

constexpr unsigned ordered = families(Family::c_integer, Family::other_integer, Family::real);
constexpr unsigned logical = families(Family::c_integer, Family::boolean);
constexpr unsigned bitwise = families(Family::c_integer, Family::other_integer, Family::byte);
constexpr auto predefined_operators = std::to_array<PredefinedOperator>({
    {"sum", 0x58000003, TUTTI_SUM, ordered | families(Family::complex)},
    {"max", 0x58000001, TUTTI_MAX, ordered},
    {"min", 0x58000002, TUTTI_MIN, ordered},
    {"prod", 0x58000004, TUTTI_PRODUCT, ordered},
    {"land", 0x58000005, TUTTI_LOGICAL_AND, logical},
    {"lor", 0x58000007, TUTTI_LOGICAL_OR, logical},
    {"lxor", 0x58000009, TUTTI_LOGICAL_XOR, logical},
    {"band", 0x58000006, TUTTI_BITWISE_AND, bitwise},
    {"bor", 0x58000008, TUTTI_BITWISE_OR, bitwise},
    {"bxor", 0x5800000a, TUTTI_BITWISE_XOR, bitwise},
    {"minloc", 0x5800000b, TUTTI_USER, 0},
    {"maxloc", 0x5800000c, TUTTI_USER, 0},
});

/// Probing a larger element would cost a short-lived type more than packing does.
constexpr std::int64_t largest_probe = 4096;

// Written only by learn_datatypes.
constinit std::array<Datatype, 256> known_types{};  ///< Open addressing.
constinit std::array<Handle, predefined_operators.size()> operator_handles{};
constinit int plainness_key = 0;
constinit Handle alone = 0;  ///< A private communicator of this rank.

Datatype& slot_of(Handle handle) {
  std::size_t index = index_for(handle, 8);
  while (known_types[index].handle != handle && known_types[index].handle != 0)
    index = (index + 1) % known_types.size();
  return known_types[index];
}

/// False if tutti has no such numbers.
bool find_numbers(const PredefinedType& given, Datatype& type) {
  const std::int64_t size = given.family == Family::complex ? type.size / 2 : type.size;
  if (given.family == Family::real || given.family == Family::complex) {
    type.numbers = size == 4 ? TUTTI_FLOAT32 : TUTTI_FLOAT64;
    return size == 4 || size == 8;
  }
  const int width = std::countr_zero(static_cast<std::uint64_t>(size));
  if (size != 1 << std::min(width, given.family == Family::boolean ? 0 : 3)) return false;
  type.numbers = given.family == Family::boolean
                     ? TUTTI_BOOL
                     : static_cast<tutti_type>(2 * width + (given.is_unsigned ? 1 : 0));
  return true;
}

/// A type without gaps may still list its bytes in another order. MPI shows the order by packing the bytes'
/// own addresses, a digit at a time, which works for every kind of type.
void probe(Datatype& type) {
  std::vector<std::byte> spread(type.size);
  std::vector<std::byte> packed(type.size);
  type.plain = true;
  for (int shift = 0; type.plain && (shift == 0 || (type.size - 1) >> shift > 0); shift += 8) {
    for (std::int64_t i = 0; i < type.size; ++i) spread[i] = static_cast<std::byte>(i >> shift);
    // An inner type may not have been committed, and then MPI refuses.
    const Word address = reinterpret_cast<Word>(spread.data()) - type.start;
    type.plain = pack(reinterpret_cast<void*>(address), 1, type, packed.data()) && spread == packed;
  }
}

Datatype measure(Handle handle);

/// For a type without gaps. False unless it only repeats, copies or resizes another, whose order it then has.
bool take_order_from_inner(Datatype& type) {
  // The plain forms fail on a type that was made with large counts.
  using GetEnvelope = int(Handle, std::int64_t*, std::int64_t*, std::int64_t*, std::int64_t*, int*);
  using GetContents = int(Handle, std::int64_t, std::int64_t, std::int64_t, std::int64_t, int*, std::int64_t*,
                          std::int64_t*, Handle*);
  static auto* const large_envelope = reinterpret_cast<GetEnvelope*>(pmpi.symbol("PMPI_Type_get_envelope_c"));
  static auto* const large_contents = reinterpret_cast<GetContents*>(pmpi.symbol("PMPI_Type_get_contents_c"));
  enum Combiner {
    named = 0,
    dup = 1,
    contiguous = 2,
    f90_real = 14,
    f90_integer = 16,
    resized = 17,
    pair = 19
  };
  const auto combiner_of = [](Handle handle) {
    int combiner = -1;
    int small = 0;
    std::int64_t large = 0;
    large_envelope != nullptr ? large_envelope(handle, &large, &large, &large, &large, &combiner)
                              : pmpi.Type_get_envelope(handle, &small, &small, &small, &combiner);
    return combiner - (pmpi.abi == Abi::mpich ? 1 : 0);
  };

  const int combiner = combiner_of(type.handle);
  if (combiner != dup && combiner != contiguous && combiner != resized) return false;
  Handle handle = 0;
  int count = 0;
  std::array<std::int64_t, 2> bounds{};
  const int code =
      large_contents != nullptr
          ? large_contents(type.handle, 1, 2, 2, 1, &count, bounds.data(), bounds.data(), &handle)
          : pmpi.Type_get_contents(type.handle, 1, 2, 1, &count, bounds.data(), &handle);
  if (code != 0) return false;
  const Datatype inner = predefined_type(handle).handle != 0 ? predefined_type(handle) : measure(handle);
  type.plain = inner.plain && (inner.size == type.size || inner.extent == inner.size);
  // Those of MPI_Type_create_f90_real, its kin and MPI_Type_get_value_index count as predefined.
  const int made_by = combiner_of(handle);
  if (made_by != named && made_by != pair && (made_by < f90_real || made_by > f90_integer))
    pmpi.Type_free(&handle);
  return true;
}

Datatype measure(Handle handle) {
  Datatype type{handle};
  std::int64_t lower_bound = 0;
  std::int64_t span = 0;
  if (pmpi.Type_size_x(handle, &type.size) != 0) return {};
  pmpi.Type_get_extent_x(handle, &lower_bound, &type.extent);
  pmpi.Type_get_true_extent_x(handle, &type.start, &span);
  if (span != type.size || type.size == 0) return type;
  void* answer = nullptr;
  int found = 0;
  pmpi.Type_get_attr(handle, plainness_key, static_cast<void*>(&answer), &found);
  type.plain = found != 0 && answer != nullptr;
  if (found != 0) return type;
  if (!take_order_from_inner(type) && type.size <= largest_probe) probe(type);
  pmpi.Type_set_attr(handle, plainness_key, type.plain ? &plainness_key : nullptr);
  return type;
}

[[gnu::noinline]] Datatype ask_about(Handle handle) {
  if (handle == 0 || handle == pmpi.no_type) return {};
  // Unlike a question about the type, this gives its error to no handler of the program's.
  std::array<std::byte, 2> nothing{};
  int position = 0;
  const bool committed = pmpi.Pack(nothing.data(), 0, handle, &nothing[1], 0, &position, alone) == 0;
  if (!committed && pmpi.abi == Abi::mpich) return {};
  Datatype type = measure(handle);
  type.committed = committed;
  return type;
}

/// For one element of 2 GiB or more, which MPI_Pack cannot count.
bool convert_by_message(void* data, const Datatype& type, std::byte* packed, bool packs) {
  std::vector<int> lengths;
  std::vector<std::int64_t> places;
  for (std::int64_t place = 0; place < type.size; place += lengths.back()) {
    lengths.push_back(static_cast<int>(std::min<std::int64_t>(type.size - place, 1 << 30)));
    places.push_back(place);
  }
  static constinit std::atomic<unsigned> tags = 0;
  const int tag = static_cast<int>(tags++ % INT16_MAX);
  Handle bytes = 0;
  Status status;
  pmpi.Type_create_hindexed(static_cast<int>(lengths.size()), lengths.data(), places.data(), pmpi.byte,
                            &bytes);
  pmpi.Type_commit(&bytes);
  const int code =
      packs ? pmpi.Sendrecv(data, 1, type.handle, 0, tag, packed, 1, bytes, 0, tag, alone, &status)
            : pmpi.Sendrecv(packed, 1, bytes, 0, tag, data, 1, type.handle, 0, tag, alone, &status);
  pmpi.Type_free(&bytes);
  return code == 0;
}

bool convert(Word data, std::int64_t count, const Datatype& type, std::byte* packed, bool packs) {
  const std::int64_t batch = type.size == 0 ? count : std::max<std::int64_t>(INT32_MAX / type.size, 1);
  for (std::int64_t done = 0; done < count && type.size > 0; done += batch) {
    const int elements = static_cast<int>(std::min(batch, count - done));
    void* spread = reinterpret_cast<void*>(data + static_cast<Word>(done * type.extent));
    std::byte* run = packed + done * type.size;
    const int bytes = static_cast<int>(elements * type.size);
    int position = 0;
    const bool converted =
        type.size > INT32_MAX ? convert_by_message(spread, type, run, packs)
        : packs               ? pmpi.Pack(spread, elements, type.handle, run, bytes, &position, alone) == 0
                              : pmpi.Unpack(run, bytes, &position, spread, elements, type.handle, alone) == 0;
    if (!converted) return false;
  }
  return true;
}

}  // namespace

void learn_datatypes(Handle private_self) {
  alone = private_self;
  pmpi.Type_create_keyval(
      never_copy, [](Handle, int, void*, void*) { return 0; }, &plainness_key, nullptr);
  for (const PredefinedType& given : predefined_types) {
    Datatype type{pmpi.predefined((std::string("ompi_mpi_") + given.openmpi).c_str(), given.mpich)};
    if (type.handle == 0) continue;
    if (pmpi.abi == Abi::mpich) {
      // The number holds it. Asking would end the job if this build lacks Fortran's or C++'s types.
      type.size = given.mpich >> 8 & 0xff;
    } else if (pmpi.Type_size_x(type.handle, &type.size) != 0 || type.size <= 0) {
      continue;
    }
    type.extent = type.size;
    type.plain = true;
    if (find_numbers(given, type)) type.family = given.family;
    slot_of(type.handle) = type;
  }
  for (std::size_t i = 0; i < operator_handles.size(); ++i) {
    const PredefinedOperator& given = predefined_operators[i];
    operator_handles[i] = pmpi.predefined((std::string("ompi_mpi_op_") + given.openmpi).c_str(), given.mpich);
  }
}

const Datatype& predefined_type(Word word) { return slot_of(pmpi.handle(word)); }

Datatype datatype_of(Word word) {
  const Datatype& known = predefined_type(word);
  return known.handle != 0 ? known : ask_about(pmpi.handle(word));
}

Reason read_operator(Word word, const Datatype& type, tutti_operator& op) {
  const auto* found = std::ranges::find(operator_handles, pmpi.handle(word));
  if (found == operator_handles.end()) return Reason::user_operator;
  const PredefinedOperator& given = predefined_operators[found - operator_handles.begin()];
  op = given.op;
  return (given.families & families(type.family)) != 0 ? Reason::none
         : given.families == 0                         ? Reason::location
                                                       : Reason::arithmetic;
}

bool pack(const void* data, std::int64_t count, const Datatype& type, std::byte* packed) {
  return convert(reinterpret_cast<Word>(data), count, type, packed, true);
}

bool unpack(const std::byte* packed, void* data, std::int64_t count, const Datatype& type) {
  return convert(reinterpret_cast<Word>(data), count, type, const_cast<std::byte*>(packed), false);
}

}  // namespace tutti::mpi
