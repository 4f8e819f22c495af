// Bad input is refused by name, and harms neither buffers nor the communicator.
#include <array>
#include <vector>

#include "support/checker.hpp"

namespace tutti::testing {
namespace {

/// One rank of a pair makes bad calls alone, so a call that went out anyway would upset the next good one.
class Arguments : public ::testing::Test {
 protected:
  void on_one_rank(const std::function<void()>& body) {
    run({}, [&](Member& me) {
      if (me.rank == 0) {
        comm = me.comm;
        body();
        EXPECT_EQ(in, std::vector(64, 1));
        EXPECT_EQ(out, std::vector(64, 2));
      }
      expect_working(me.comm);
    });
  }

  void expect_refused(const tutti_call& call, const char* name,
                      tutti_status status = TUTTI_ERROR_ARGUMENT) const {
    SCOPED_TRACE("operation " + std::to_string(call.operation));
    tutti_request* request = nullptr;
    EXPECT_ERROR(tutti_run(comm, &call), status, name);
    EXPECT_ERROR(tutti_start(comm, &call, &request), status, name);
    EXPECT_ERROR(tutti_prepare(comm, &call, &request), status, name);
    EXPECT_EQ(request, nullptr);
  }
  void expect_refused(const Call& call, const char* name, tutti_status status = TUTTI_ERROR_ARGUMENT) const {
    expect_refused(call.describe(), name, status);
  }

  Call good(tutti_operation operation = TUTTI_ALLREDUCE) {
    Call call{.operation = operation, .buffers = {in.data(), out.data(), 4}};
    if (is_uneven(operation)) call.buffers.send_counts = call.buffers.receive_counts = counts.data();
    return call;
  }

  tutti_comm* comm = nullptr;
  std::vector<int> in = std::vector(64, 1);
  std::vector<int> out = std::vector(64, 2);
  std::array<std::uint64_t, 2> counts{4, 4};
};

TEST_F(Arguments, NullBuffers) {
  on_one_rank([&] {
    for (const tutti_operation operation : all_collectives()) {
      if (operation == TUTTI_BARRIER) continue;
      Call call = good(operation);
      call.buffers.send = nullptr;
      expect_refused(call, "send");
      if (operation == TUTTI_EXSCAN) continue;  // Rank 0 has no output.
      call = good(operation);
      call.buffers.receive = nullptr;
      expect_refused(call, "receive");
    }
    expect_refused(send_call(nullptr, 1, 1, 0), "send");
    expect_refused(receive_call(nullptr, 1, 1, 0), "receive");
  });
}

TEST_F(Arguments, OverlappingBuffers) {
  on_one_rank([&] {
    for (const tutti_operation operation : all_collectives()) {
      if (operation == TUTTI_BARRIER || operation == TUTTI_EXSCAN) continue;
      Call call = good(operation);
      call.buffers.send = &out[1];
      expect_refused(call, "send");
      expect_refused(call, "receive");
    }
    Call wrong_block = good(TUTTI_ALLGATHER);
    wrong_block.buffers.send = &out[4];
    expect_refused(wrong_block, "send");

    const std::array<std::uint64_t, 2> offsets{0, 3};
    Call colliding = good(TUTTI_ALLGATHERV);
    colliding.buffers.receive_offsets = offsets.data();
    expect_refused(colliding, "receive_offsets");
  });
}

TEST_F(Arguments, RanksAndTags) {
  on_one_rank([&] {
    for (const int rank : {-2, 2}) {
      for (const tutti_operation operation : all_collectives()) {
        Call call = good(operation);
        call.rank = rank;
        if (is_rooted(operation)) expect_refused(call, "root");
      }
      expect_refused(send_call(in.data(), 1, rank, 0), "destination");
      expect_refused(receive_call(out.data(), 1, rank, 0), "source");
    }
    expect_refused(send_call(in.data(), 1, TUTTI_ANY_SOURCE, 0), "destination");
    expect_refused(send_call(in.data(), 1, 1, TUTTI_ANY_TAG), "tag");
    expect_refused(receive_call(out.data(), 1, 1, -2), "tag");
  });
}

TEST_F(Arguments, CountsThatOverflow) {
  on_one_rank([&] {
    constexpr std::uint64_t wraps_as_bytes = std::uint64_t{1} << 62;
    Call call = good();
    for (const std::uint64_t count : {wraps_as_bytes, UINT64_MAX}) {
      call.buffers.count = count;
      expect_refused(call, "count");
    }
    call = good(TUTTI_ALLGATHER);
    call.buffers.count = wraps_as_bytes / 2;
    expect_refused(call, "count");

    const std::array<std::uint64_t, 2> huge{4, UINT64_MAX - 3};
    call = good(TUTTI_ALLTOALLV);
    call.buffers.send_counts = huge.data();
    expect_refused(call, "send_counts");
    call = good(TUTTI_ALLTOALLV);
    call.buffers.receive_offsets = huge.data();
    expect_refused(call, "receive_offsets");
  });
}

TEST_F(Arguments, MissingOrContradictoryCounts) {
  on_one_rank([&] {
    for (const tutti_operation operation : {TUTTI_ALLTOALLV, TUTTI_SCATTERV, TUTTI_REDUCE_SCATTERV}) {
      Call call = good(operation);
      call.buffers.send_counts = nullptr;
      expect_refused(call, "send_counts");
    }
    for (const tutti_operation operation : {TUTTI_ALLTOALLV, TUTTI_GATHERV, TUTTI_ALLGATHERV}) {
      Call call = good(operation);
      call.buffers.receive_counts = nullptr;
      expect_refused(call, "receive_counts");
    }
    for (const tutti_operation operation : {TUTTI_ALLGATHERV, TUTTI_REDUCE_SCATTERV}) {
      Call call = good(operation);
      call.buffers.count = 3;
      expect_refused(call, "count");
    }
  });
}

TEST_F(Arguments, OperatorsUnfitForTheType) {
  on_one_rank([&] {
    for (const tutti_type type : all_types()) {
      for (const tutti_operator op : all_operators()) {
        Call call = good();
        call.type = type;
        call.op = op;
        call.options.element_size = element_size(type);
        if (!operator_fits(op, type)) expect_refused(call, "op");
      }
    }
  });
}

TEST_F(Arguments, UnknownEnumerators) {
  on_one_rank([&] {
    // Each is unnamed, but within its enumeration's range.
    expect_refused(good(static_cast<tutti_operation>(31)), "operation");
    Call call = good();
    call.type = static_cast<tutti_type>(15);
    expect_refused(call, "type");
    call = good();
    call.op = static_cast<tutti_operator>(15);
    expect_refused(call, "op");
  });
}

TEST_F(Arguments, Options) {
  on_one_rank([&] {
    Call call = good();
    call.op = TUTTI_USER;
    expect_refused(call, "function");
    call = good(TUTTI_BROADCAST);
    call.type = TUTTI_OPAQUE;
    expect_refused(call, "element_size");
    call = good();
    for (const int group_size : {-1, 3}) {
      call.options.group_size = group_size;
      expect_refused(call, "group_size");
    }
    call.options.group_size = call.options.group_stride = 2;
    expect_refused(call, "group_stride");
    call = good();
    call.options.size = 0;
    expect_refused(call, "size");
  });
}

TEST_F(Arguments, Descriptions) {
  on_one_rank([&] {
    const Call call = good();
    tutti_call description = call.describe();
    EXPECT_ERROR(tutti_run(nullptr, &description), TUTTI_ERROR_ARGUMENT, "comm");
    EXPECT_ERROR(tutti_run(comm, nullptr), TUTTI_ERROR_ARGUMENT, "call");
    EXPECT_ERROR(tutti_start(comm, &description, nullptr), TUTTI_ERROR_ARGUMENT, "request");
    EXPECT_ERROR(tutti_request_wait(nullptr), TUTTI_ERROR_ARGUMENT, "request");
    description.buffers = nullptr;
    expect_refused(description, "buffers");
    description = call.describe();
    description.size = 0;
    expect_refused(description, "size");

    const std::array<tutti_buffers, 2> second_is_bad{call.buffers, {&in[8], nullptr, 4}};
    description = call.describe();
    description.buffers = second_is_bad.data();
    description.buffer_count = second_is_bad.size();
    expect_refused(description, "receive");
  });
}

TEST_F(Arguments, Settings) {
  on_one_rank([&] {
    Call call = good();
    call.options.settings = "no_such_setting=1";
    expect_refused(call, "no_such_setting", TUTTI_ERROR_SETTING);
    call.options.settings = "allreduce=no_such_algorithm";
    expect_refused(call, "no_such_algorithm", TUTTI_ERROR_SETTING);
    const tutti_config config{sizeof config, "timeout=soon"};
    tutti_comm* copy = nullptr;
    EXPECT_ERROR(tutti_duplicate(comm, &config, &copy), TUTTI_ERROR_SETTING, "timeout", "soon");
  });
}

TEST_F(Arguments, Joining) {
  const Store store;
  OwnedComm joined;
  EXPECT_ERROR(join_store(store, 2, 2, "", joined), TUTTI_ERROR_ARGUMENT, "rank");
  EXPECT_ERROR(join_store(store, 0, 0, "", joined), TUTTI_ERROR_ARGUMENT, "size");
  EXPECT_ERROR(join_store(store, 0, 1, "no_such_setting=1", joined), TUTTI_ERROR_SETTING, "no_such_setting");
  EXPECT_ERROR(join_store(store, 0, 1, "transport=pigeon", joined), TUTTI_ERROR_SETTING, "transport",
               "pigeon");
  const tutti_config config{sizeof config, "interface=lo"};
  const tutti_id blank{};
  EXPECT_ERROR(tutti_join_id(&blank, 0, 2, &config, &comm), TUTTI_ERROR_ARGUMENT, "id");
  EXPECT_ERROR(tutti_join_store(nullptr, 0, 2, &config, &comm), TUTTI_ERROR_ARGUMENT, "store");
}

TEST_F(Arguments, Allocator) {
  EXPECT_ERROR(tutti_allocate(8, nullptr), TUTTI_ERROR_ARGUMENT, "memory");
  EXPECT_ERROR(tutti_free(in.data()), TUTTI_ERROR_ARGUMENT, "memory");
  void* memory = nullptr;
  EXPECT_NE(tutti_allocate(SIZE_MAX, &memory), TUTTI_SUCCESS);
  for (const std::size_t bytes : {1, 65, 100'003}) {
    MUST(tutti_allocate(bytes, &memory));
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(memory) % 64, 0U);
    MUST(tutti_free(memory));
  }
}

TEST_F(Arguments, EmptyBuffersMayBeNull) {
  run({}, [](Member& me) {
    const std::array<std::uint64_t, 2> zeros{};
    for (const tutti_operation operation : all_collectives()) {
      const Call call{operation, {nullptr, nullptr, 0, zeros.data(), nullptr, zeros.data()}};
      EXPECT_EQ(call.run(me.comm), TUTTI_SUCCESS) << tutti_last_error();
    }
  });
}

// Its output would lie over input that a later slice still has to send.
TEST(FusedArguments, AnAlltoallvInPlaceBehindUnequalCounts) {
  run({}, [](Member& me) {
    std::array<int, 1> lone{};
    std::array<int, 2> both{};
    const std::array<std::uint64_t, 2> none{};
    const std::array<std::uint64_t, 2> to_peer{me.rank == 0 ? 0U : 1U, me.rank == 0 ? 1U : 0U};
    const std::array<std::uint64_t, 2> ones{1, 1};
    const std::array<tutti_buffers, 2> buffers{
        {{lone.data(), nullptr, 0, to_peer.data(), nullptr, none.data()},
         {both.data(), both.data(), 0, ones.data(), nullptr, ones.data()}}};
    const tutti_call call{.size = sizeof call,
                          .operation = TUTTI_ALLTOALLV,
                          .type = TUTTI_INT32,
                          .buffers = buffers.data(),
                          .buffer_count = 2};
    EXPECT_ERROR(tutti_run(me.comm, &call), TUTTI_ERROR_ARGUMENT, "buffers", "in place");
  });
}

}  // namespace
}  // namespace tutti::testing
