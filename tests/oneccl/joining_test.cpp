// The parts of oneCCL's interface that come before an operation: values, attributes, stores and
// communicators.
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <mutex>

#include "oneccl/ranks.hpp"

namespace oneccl_test {
namespace {

static_assert(std::is_same<oneapi::ccl::event, ccl::event>::value, "");
static_assert(std::is_same<ccl::kvs::address_type, std::array<char, 256>>::value, "");
static_assert(!std::is_copy_constructible<ccl::event>::value, "");
static_assert(!std::is_copy_constructible<ccl::communicator>::value, "");
static_assert(std::is_base_of<std::exception, ccl::exception>::value, "");
static_assert(static_cast<int>(ccl::datatype::bfloat16) == 11, "");
static_assert(ccl::native_type_info<float>::dtype == ccl::datatype::float32, "");

TEST(Values, TheVersionIsThatOfTheMacros) {
  const ccl::library_version version = ccl::get_library_version();
  EXPECT_THAT((std::vector<unsigned>{version.major, version.minor, version.update}),
              ElementsAre(CCL_MAJOR_VERSION, CCL_MINOR_VERSION, CCL_UPDATE_VERSION));
  EXPECT_STREQ(version.product_status, CCL_PRODUCT_STATUS);
  EXPECT_STREQ(version.build_date, CCL_PRODUCT_BUILD_DATE);
  EXPECT_STREQ(version.full, CCL_PRODUCT_FULL);
  EXPECT_THAT(version.cl_backend_name.c_str(), HasSubstr("tutti"));
  EXPECT_STREQ(ONECCL_SPEC_VERSION, "1.0");
}

TEST(Values, DatatypesHaveSizes) {
  std::vector<size_t> sizes(12);
  for (int dtype = 0; dtype < 12; ++dtype) sizes[dtype] = ccl::get_datatype_size(ccl::datatype(dtype));
  EXPECT_EQ(sizes, (std::vector<size_t>{1, 1, 2, 2, 4, 4, 8, 8, 2, 4, 8, 2}));

  const auto own =
      ccl::register_datatype(ccl::create_datatype_attr(ccl::attr_val<ccl::datatype_attr_id::size>(3)));
  EXPECT_EQ(ccl::get_datatype_size(own), 3U);
  ccl::deregister_datatype(own);
  EXPECT_THAT(refusal([&] { ccl::get_datatype_size(own); }), HasSubstr("is not registered"));
  EXPECT_THAT(refusal([&] { ccl::deregister_datatype(own); }), HasSubstr("is not registered"));
  EXPECT_THAT(refusal([] { ccl::register_datatype(ccl::create_datatype_attr()); }), HasSubstr("at least 1"));
}

TEST(Values, AttributesKeepWhatIsSet) {
  using Id = ccl::operation_attr_id;
  auto attr = ccl::create_operation_attr<ccl::allreduce_attr>(ccl::attr_val<Id::priority>(size_t{7}));
  EXPECT_FALSE(attr.get<Id::to_cache>() || attr.get<Id::synchronous>());
  EXPECT_EQ(attr.set<Id::priority>(size_t{8}), 7U);
  attr.set<Id::to_cache>(true);
  attr.set<Id::match_id>(ccl::string_class(std::string("layer")) + "1");
  const ccl::allreduce_attr copy = attr;
  EXPECT_EQ(copy.get<Id::priority>(), 8U);
  EXPECT_TRUE(copy.get<Id::to_cache>());
  EXPECT_EQ(std::string(copy.get<Id::match_id>()), "layer1");
  static_assert(std::is_same<ccl::detail::ccl_api_type_attr_traits<Id, Id::to_cache>::type, bool>::value, "");
}

TEST(Joining, WithADeviceAndAContext) {
  stay_on_loopback();
  ccl::init(ccl::create_init_attr());
  const auto main = ccl::create_main_kvs(ccl::create_kvs_attr());
  spawn(2, [&](int rank) {
    const auto kvs = rank == 0 ? main : ccl::create_kvs(main->get_address(), ccl::create_kvs_attr());
    const auto comm = ccl::create_communicator(2, rank, ccl::create_device(), ccl::create_context(), kvs,
                                               ccl::create_comm_attr());
    EXPECT_THAT((Numbers{comm.rank(), comm.size(), sum_of(rank + 1, comm)}), ElementsAre(rank, 2, 3));
    // The same kvs serves again, also with other numbers.
    const auto second = ccl::create_communicator(2, 1 - rank, comm.get_device(), comm.get_context(), kvs);
    EXPECT_THAT((Numbers{second.rank(), sum_of(rank + 2, second)}), ElementsAre(1 - rank, 5));
    EXPECT_THAT(refusal([&] { ccl::create_communicator(3, rank, kvs); }),
                HasSubstr("needs a kvs of its own"));
  });
}

TEST(Joining, SeveralRanksAtOnce) {
  stay_on_loopback();
  const auto main = ccl::create_main_kvs();
  spawn(2, [&](int process) {
    const ccl::device device = ccl::create_device();
    const auto comms =
        process == 0
            ? ccl::create_communicators(3, ccl::map_class<int, ccl::device>{{0, device}, {2, device}},
                                        ccl::create_context(), main)
            : ccl::create_communicators(3, ccl::vector_class<ccl::pair_class<int, ccl::device>>{{1, device}},
                                        ccl::create_context(), ccl::create_kvs(main->get_address()));
    Numbers values = process == 0 ? Numbers{0, 2} : Numbers{1};
    ASSERT_EQ(comms.size(), values.size());
    std::vector<ccl::event> events(comms.size());
    for (size_t i = 0; i < comms.size(); ++i) {
      EXPECT_EQ(comms[i].rank(), values[i]);
      events[i] = ccl::allreduce(&values[i], &values[i], 1, ccl::reduction::sum, comms[i]);
    }
    for (ccl::event& event : events) event.wait();
    EXPECT_THAT(values, testing::Each(3));
  });
}

int free_port() {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  socklen_t length = sizeof address;
  const int probe = socket(AF_INET, SOCK_STREAM, 0);
  EXPECT_EQ(bind(probe, reinterpret_cast<sockaddr*>(&address), length), 0);
  getsockname(probe, reinterpret_cast<sockaddr*>(&address), &length);
  close(probe);
  return ntohs(address.sin_port);
}

std::shared_ptr<ccl::kvs> kvs_at(const std::string& address) {
  auto attr = ccl::create_kvs_attr();
  attr.set<ccl::kvs_attr_id::ip_port>(ccl::string_class(address));
  return ccl::create_main_kvs(attr);
}

TEST(Joining, AtAFixedAddress) {
  stay_on_loopback();
  const std::string port = std::to_string(free_port());
  spawn(2, [&](int rank) {
    const auto kvs = kvs_at((rank == 0 ? "127.0.0.1_" : "127.0.0.1:") + port);
    EXPECT_EQ(sum_of(rank + 1, ccl::create_communicator(2, rank, kvs)), 3);
  });
  for (const char* bad : {"127.0.0.1", "127.0.0.1_", "_80", "127.0.0.1_http", "127.0.0.1 size=1:80"})
    EXPECT_THAT(refusal([&] { kvs_at(bad); }), HasSubstr("ADDRESS_PORT")) << bad;
}

class MapStore : public ccl::kvs_interface {
 public:
  ccl::vector_class<char> get(const ccl::string_class& key) override {
    if (broken) throw std::runtime_error("the store is down");
    const std::lock_guard<std::mutex> lock(mutex_);
    return values_[key];
  }
  void set(const ccl::string_class& key, const ccl::vector_class<char>& data) override {
    const std::lock_guard<std::mutex> lock(mutex_);
    values_[key] = data;
  }
  bool broken = false;

 private:
  std::mutex mutex_;
  std::map<ccl::string_class, std::vector<char>> values_;
};

TEST(Joining, ThroughAStoreOfThePrograms) {
  stay_on_loopback();
  const auto store = std::make_shared<MapStore>();
  spawn(3, [&](int rank) {
    for (int round = 0; round < 2; ++round)
      EXPECT_EQ(sum_of(rank + 1, ccl::create_communicator(3, rank, store)), 6);
  });
  store->broken = true;
  EXPECT_EQ(refusal<std::runtime_error>([&] { ccl::create_communicator(2, 1, store); }), "the store is down");
}

class Forwarder : public ccl::kvs_interface {
 public:
  explicit Forwarder(std::shared_ptr<ccl::kvs> inner) : inner_(std::move(inner)) {}
  ccl::vector_class<char> get(const ccl::string_class& key) override { return inner_->get(key); }
  void set(const ccl::string_class& key, const ccl::vector_class<char>& data) override {
    inner_->set(key, data);
  }

 private:
  std::shared_ptr<ccl::kvs> inner_;
};

TEST(Joining, ThroughAStoreThatForwardsToAKvs) {
  stay_on_loopback();
  const auto main = ccl::create_main_kvs();
  spawn(2, [&](int rank) {
    const auto store = std::make_shared<Forwarder>(ccl::create_kvs(main->get_address()));
    EXPECT_EQ(sum_of(rank + 1, ccl::create_communicator(2, rank, store)), 3);
  });
  EXPECT_THAT(refusal<ccl::unsupported>([&] { main->set("key", {'x'}); }), HasSubstr("keeps no keys"));
  EXPECT_THAT(refusal<ccl::unsupported>([&] { main->get("key"); }), HasSubstr("keeps no keys"));
}

TEST(Joining, Splitting) {
  on_ranks(3, [](const ccl::communicator& comm, int rank) {
    const ccl::communicator part = ccl::split_communicator(comm, rank % 2, -rank);
    EXPECT_THAT((Numbers{part.rank(), part.size(), sum_of(rank + 5, part)}),
                rank == 1 ? ElementsAre(0, 1, 6) : ElementsAre(1 - rank / 2, 2, 12));
  });
}

TEST(Joining, BadInputIsNamed) {
  stay_on_loopback();
  const auto store = std::make_shared<MapStore>();
  const auto several = [&](int first, int second) {
    const ccl::vector_class<ccl::pair_class<int, ccl::device>> ranks{{first, ccl::create_device()},
                                                                     {second, ccl::create_device()}};
    return refusal([&] { ccl::create_communicators(2, ranks, ccl::create_context(), store); });
  };
  EXPECT_THAT(several(0, 2), HasSubstr("no rank 2 in a size of 2"));
  EXPECT_THAT(several(1, 1), HasSubstr("rank 1 is listed twice"));
  EXPECT_THAT(refusal([&] { ccl::create_communicator(2, -1, store); }), HasSubstr("no rank -1"));
  EXPECT_THAT(refusal([] { ccl::create_communicator(1, 0, nullptr); }), HasSubstr("the kvs is null"));
  EXPECT_THAT(refusal([] { ccl::create_communicator(2, 1, ccl::create_kvs({})); }), HasSubstr(" id"));

  struct Native {
  } native;
  EXPECT_THAT(refusal<ccl::unsupported>([&] { ccl::create_stream(native); }), HasSubstr("with -fsycl"));
  EXPECT_THAT(refusal<ccl::unsupported>([&] { ccl::create_device(native); }), HasSubstr("with -fsycl"));
  EXPECT_THAT(refusal<ccl::unsupported>([&] { ccl::create_context(native); }), HasSubstr("with -fsycl"));

  setenv("TUTTI_ALLREDUCE", "rign", 1);  // NOLINT(concurrency-mt-unsafe)
  EXPECT_THAT(refusal<ccl::exception>([] { ccl::init(); }), HasSubstr("TUTTI_ALLREDUCE"));
  unsetenv("TUTTI_ALLREDUCE");  // NOLINT(concurrency-mt-unsafe)
}

TEST(Joining, ABadVariableWaitsForTheJoinWhichTellsEveryRank) {
  stay_on_loopback();
  setenv("CCL_ALLREDUCE", "rign", 1);  // NOLINT(concurrency-mt-unsafe)
  EXPECT_NO_THROW({
    ccl::init();
    const auto main = ccl::create_main_kvs();
    spawn(2, [&](int rank) {
      EXPECT_THAT(refusal<ccl::exception>([&] { ccl::create_communicator(2, rank, main); }),
                  HasSubstr("rank 0 cannot start: CCL_ALLREDUCE"));
    });
  });
  unsetenv("CCL_ALLREDUCE");  // NOLINT(concurrency-mt-unsafe)
}

}  // namespace
}  // namespace oneccl_test
