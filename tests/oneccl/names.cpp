// The less common names of oneCCL's interface, from C++11:  tutti run -n 2 test_oneccl_names
#include "oneapi/ccl/lp_types.hpp"

// Before the main header, since programs include that file alone.
static_assert(ccl::v1::float16(0x3c00).get_data() == 0x3c00 && ccl::bfloat16().get_data() == 0, "");

#include "oneapi/ccl.hpp"

namespace {

using std::is_same;
using Operation = ccl::operation_attr_id;
using Split = ccl::comm_split_attr_id;
constexpr auto sum = ccl::reduction::sum;

static_assert(__cplusplus == 201103L, "the header must be valid C++11");
static_assert(is_same<oneapi::ccl::v1::communicator, ccl::communicator>::value, "");
static_assert(is_same<ccl::list_class<int>, std::list<int>>::value, "");
static_assert(is_same<ccl::tuple_class<int, char>, std::tuple<int, char>>::value, "");
static_assert(is_same<ccl::function_class<int, char>, std::function<int(char)>>::value, "");
static_assert(is_same<ccl::mutex_class, std::mutex>::value, "");
static_assert(is_same<ccl::reference_wrapper_class<int>, std::reference_wrapper<int>>::value, "");
static_assert(is_same<decltype(std::string() + ccl::string()), std::string>::value, "");
static_assert(sizeof(ccl::float16) == 2 && sizeof(ccl::bfloat16) == 2, "");
static_assert(ccl::is_native_type_supported<ccl::bfloat16>() && ccl::is_native_type_supported<float*>(), "");
static_assert(!ccl::is_native_type_supported<long double>() && !ccl::is_class_supported<float>(), "");
static_assert(ccl::type_info<ccl::datatype::last_predefined>::ccl_type::value == ccl::datatype::bfloat16, "");
static_assert(ccl::is_event_supported<ccl::event::native_t>() && !ccl::is_stream_supported<int>(), "");
static_assert(ccl::is_device_supported<const ccl::device::native_t&>(), "");

void require(bool holds, const char* condition, int line) {
  if (!holds) throw std::logic_error("line " + std::to_string(line) + ": " + condition);
}
#define REQUIRE(...) require(__VA_ARGS__, #__VA_ARGS__, __LINE__)

template <class Exception>
bool refuses(const char* words, const std::function<void()>& work) {
  try {
    work();
  } catch (const Exception& error) {
    return std::strstr(error.what(), words) != nullptr;
  }
  return false;
}

int sum_of(int value, const ccl::communicator& comm) {
  ccl::v1::allreduce<int>(&value, &value, 1, sum, comm, ccl::default_stream).wait();
  return value;
}

std::shared_ptr<ccl::kvs> shared_kvs(const ccl::communicator& job) {
  const auto main = job.rank() == 0 ? ccl::create_main_kvs() : nullptr;
  ccl::kvs::address_type address = main ? main->get_address() : ccl::kvs::address_type();
  ccl::broadcast(address.data(), address.size(), ccl::datatype::int8, 0, job).wait();
  return main ? main : ccl::create_kvs(address);
}

ccl::comm_split_attr colored(int color) {
  return ccl::preview::create_comm_split_attr(ccl::attr_val<Split::color>(color));
}

template <class Id, class Holder>
bool has_version(const Holder& holder) {
  const ccl::library_version& version = holder.template get<Id::version>();
  return version.major == CCL_MAJOR_VERSION && version.minor == CCL_MINOR_VERSION;
}

void versions() {
  REQUIRE(has_version<Operation>(ccl::default_allreduce_attr));
  REQUIRE(has_version<Operation>(ccl::default_pt2pt_attr));
  REQUIRE(has_version<ccl::kvs_attr_id>(ccl::default_kvs_attr));
  REQUIRE(has_version<ccl::comm_attr_id>(ccl::create_comm_attr()));
  REQUIRE(has_version<ccl::init_attr_id>(ccl::create_init_attr()));
  REQUIRE(has_version<ccl::datatype_attr_id>(ccl::create_datatype_attr()));
  REQUIRE(has_version<Split>(ccl::default_comm_split_attr));
  REQUIRE(has_version<ccl::device_attr_id>(ccl::create_device()));
  REQUIRE(has_version<ccl::context_attr_id>(ccl::create_context()));
  REQUIRE(has_version<ccl::stream_attr_id>(ccl::create_stream()));
  REQUIRE(ccl::default_kvs_attr.is_valid<ccl::kvs_attr_id::version>());
}

void write_offset(const void* /*in*/, size_t count, void* inout, size_t* /*out_count*/,
                  ccl::datatype /*dtype*/, const ccl::fn_context* context) {
  for (size_t i = 0; i < count; ++i)
    static_cast<uint64_t*>(inout)[i] = context->offset + i * sizeof(uint64_t);
}

void attributes(const ccl::communicator& job) {
  ccl::allreduce_attr attr = ccl::default_allreduce_attr;
  REQUIRE(!attr.set<Operation::to_cache, bool>(true) && attr.get<Operation::to_cache>());
  attr.set<Operation::match_id>(std::string("weights"));
  REQUIRE("layer/" + attr.get<Operation::match_id>() + ccl::v1::string("/0") == "layer/weights/0");

  constexpr auto function = ccl::allreduce_attr_id::reduction_fn;
  REQUIRE(attr.set<function>(write_offset) == nullptr && attr.get<function>().get() == write_offset);
  std::vector<uint64_t> values(3);
  ccl::allreduce(values.data(), values.data(), values.size(), ccl::reduction::custom, job, attr).wait();
  REQUIRE(values == std::vector<uint64_t>{0, 8, 16});

  constexpr auto group = ccl::pt2pt_attr_id::group_id;
  auto message = ccl::create_operation_attr<ccl::pt2pt_attr>(ccl::attr_val<group>(4));
  REQUIRE(ccl::default_pt2pt_attr.get<group>() == -1 && message.set<group>(5) == 4);
  int value = job.rank();
  (job.rank() == 0 ? ccl::recv(&value, 1, 1, job, message) : ccl::send(&value, 1, 0, job, message)).wait();
  REQUIRE(value == 1);
}

void places(const ccl::communicator& job) {
  const ccl::device device = ccl::create_device();
  REQUIRE(device == job.get_device() && !(device != job.get_device()) && !(device < job.get_device()));
  REQUIRE(device.get<ccl::device_attr_id::cl_backend>() == ccl::cl_backend_type::empty_backend);
  REQUIRE(ccl::create_device(device.get_native()) == device);
  REQUIRE(ccl::create_context(job.get_context().get_native()) == job.get_context());
  ccl::stream stream = ccl::create_stream();
  REQUIRE(!stream.get_native() && !stream.get<ccl::stream_attr_id::native_handle>());
  REQUIRE(ccl::create_stream(stream.get_native()) == stream);
  REQUIRE(ccl::attr_val(3, device) == ccl::rank_device_pair_t<ccl::device>(3, device));
}

void events(const ccl::communicator& job) {
  int value = 7 * job.rank();
  if (job.rank() == 1) {
    ccl::barrier(job);
    return ccl::send(&value, 1, 0, job).wait();
  }
  ccl::event first = ccl::recv(&value, 1, 1, job);
  ccl::event second = ccl::event::create_from_native(first.get_native());
  REQUIRE(first == second && first == ccl::create_event(first.get_native()));
  REQUIRE(first != ccl::event() && ccl::event() != ccl::event());
  first = ccl::event();
  REQUIRE(!second.test());
  ccl::barrier(job);
  second.wait();
  REQUIRE(value == 7);
}

void splitting(ccl::communicator& job) {
  REQUIRE(job.split(colored(job.rank())).size() == 1);
  const ccl::communicator both = job.split(colored(0));
  REQUIRE(both.rank() == job.rank() && sum_of(3, both) == 6);

  auto attr = ccl::preview::create_comm_split_attr();
  REQUIRE(!attr.is_valid<Split::color>() && colored(0).is_valid<Split::color>());
  REQUIRE(refuses<ccl::invalid_argument>("color or group", [&] { job.split(attr); }));
  attr.set<Split::group>(ccl::split_group::cluster);
  REQUIRE(job.split(attr).size() == 2);
}

void ranks_from_the_launcher(const ccl::communicator& job) {
  const ccl::communicator one = ccl::preview::create_communicator(2, shared_kvs(job));
  REQUIRE(one.rank() == job.rank() && sum_of(2, one) == 4);
  REQUIRE(ccl::preview::create_communicator(1, ccl::create_main_kvs()).size() == 1);

  const auto kvs = shared_kvs(job);
  REQUIRE(
      refuses<ccl::unsupported>("started 2 processes", [&] { ccl::preview::create_communicator(3, kvs); }));
  REQUIRE(refuses<ccl::invalid_argument>("a size of 0", [&] { ccl::preview::create_communicator(0, kvs); }));
  const std::vector<ccl::device> devices(2, ccl::create_device());
  auto comms = ccl::preview::create_communicators(4, devices, ccl::create_context(), kvs);
  REQUIRE(comms.size() == 2 && comms[0].rank() == 2 * job.rank() && comms[1].rank() == 2 * job.rank() + 1);

  std::vector<std::pair<ccl::communicator, ccl::comm_split_attr>> splits;
  splits.emplace_back(std::move(comms[0]), colored(0));
  splits.emplace_back(std::move(comms[1]), colored(1));
  REQUIRE(ccl::preview::split_communicators({}).empty());
  const auto parts = ccl::preview::split_communicators(splits);
  REQUIRE(parts.size() == 2);
  for (const ccl::communicator& part : parts) REQUIRE(part.rank() == job.rank() && sum_of(5, part) == 10);
}

}  // namespace

int main() try {
  ccl::init();
  ccl::communicator job = ccl::preview::create_communicator();
  REQUIRE(job.size() == 2);
  versions();
  attributes(job);
  places(job);
  events(job);
  splitting(job);
  ranks_from_the_launcher(job);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
