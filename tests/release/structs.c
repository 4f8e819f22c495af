/* A program of release 0.1.0 that uses every struct with a `size`. Its ranks are threads.
 * Each struct ends where readable memory does, so a library that reads a later field faults. */
#include <tutti/tutti.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

_Static_assert(sizeof(tutti_candidate) == 56, "this is not the released header");

enum { ranks = 3, most_bytes = 4096, most_keys = 256, depth = 16, count = 5000 };

static void check(int holds, const char* condition, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s (%s)\n", line, condition, tutti_last_error());
  _exit(1);
}
#define CHECK(condition) check(condition, #condition, __LINE__)
#define MUST(call) CHECK((call) == TUTTI_SUCCESS)

static void* at_end_of_memory(const void* value, size_t bytes) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  char* pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
  return memcpy(pages + page - bytes, value, bytes);
}
#define GUARDED(type, ...) ((type*)at_end_of_memory(&(type){.size = sizeof(type), __VA_ARGS__}, sizeof(type)))

typedef struct Rank {
  int number;
  _Atomic int sent, polled, idled, progressed, served, completed;
} Rank;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t barrier;

static struct Entry {
  char* key;
  void* value;
  size_t bytes;
} entries[most_keys];
static int entry_count;

static int store_set(void* context, const char* key, const void* value, size_t bytes) {
  CHECK(context == entries);
  pthread_mutex_lock(&mutex);
  CHECK(entry_count < most_keys);
  entries[entry_count++] = (struct Entry){strdup(key), memcpy(malloc(bytes + 1), value, bytes), bytes};
  pthread_mutex_unlock(&mutex);
  return 0;
}

static int store_get(void* context, const char* key, void* value, size_t capacity, size_t* bytes) {
  CHECK(context == entries);
  int found = 0;
  pthread_mutex_lock(&mutex);
  for (int i = 0; i < entry_count; ++i) {
    if (strcmp(entries[i].key, key) != 0) continue;
    *bytes = entries[i].bytes;
    memcpy(value, entries[i].value, *bytes < capacity ? *bytes : capacity);
    found = 1;
  }
  pthread_mutex_unlock(&mutex);
  return found;
}

static int allgather(void* context, const void* own, void* all, size_t bytes) {
  static const void* given[ranks];
  given[((Rank*)context)->number] = own;
  pthread_barrier_wait(&barrier);
  for (size_t rank = 0; rank < ranks; ++rank) memcpy((char*)all + rank * bytes, given[rank], bytes);
  pthread_barrier_wait(&barrier);
  return 0;
}

static struct Queue {
  unsigned taken, put;
  struct Datagram {
    int source;
    size_t bytes;
    char data[most_bytes];
  } datagrams[depth];
} queues[ranks];

static int transport_send(void* context, int rank, const void* data, size_t bytes) {
  Rank* me = context;
  struct Queue* queue = &queues[rank];
  CHECK(bytes <= most_bytes);
  pthread_mutex_lock(&mutex);
  const int has_room = queue->put - queue->taken < depth;
  if (has_room) {
    struct Datagram* datagram = &queue->datagrams[queue->put++ % depth];
    datagram->source = me->number;
    datagram->bytes = bytes;
    memcpy(datagram->data, data, bytes);
    ++me->sent;
  }
  pthread_mutex_unlock(&mutex);
  return has_room;
}

static int transport_receive(void* context, int* rank, void* data, size_t* bytes) {
  struct Queue* queue = &queues[((Rank*)context)->number];
  pthread_mutex_lock(&mutex);
  const int has_one = queue->put != queue->taken;
  if (has_one) {
    const struct Datagram* datagram = &queue->datagrams[queue->taken++ % depth];
    *rank = datagram->source;
    *bytes = datagram->bytes;
    memcpy(data, datagram->data, *bytes);
  }
  pthread_mutex_unlock(&mutex);
  return has_one;
}

static int transport_pending(void* context, int rank) {
  CHECK(rank >= 0 && rank < ranks);
  ++((Rank*)context)->polled;
  return 0;
}

static int idle(void* context) {
  ++((Rank*)context)->idled;
  return 0;
}

static void progress(void* context) { ++((Rank*)context)->progressed; }

static void completion(tutti_status status, const char* message, void* context) {
  CHECK(status == TUTTI_SUCCESS && message[0] == 0);
  ++((Rank*)context)->completed;
}

/* The library makes this call's struct, so it may be longer. */
static tutti_status serve(void* context, const tutti_call* call) {
  CHECK(call->size >= sizeof *call && call->operation == TUTTI_ALLREDUCE && call->type == TUTTI_INT32);
  CHECK(call->op == TUTTI_MAX && call->buffer_count == 1 && call->buffers->count == 1);
  *(int*)call->buffers->receive = 42;
  ++((Rank*)context)->served;
  return TUTTI_SUCCESS;
}

static void keep_left(const void* left, void* right, uint64_t elements, void* context) {
  memcpy(right, left, elements * *(const size_t*)context);
}

static void expect_sum(tutti_comm* comm, int first, const tutti_options* options, double expected) {
  double values[count];
  for (int i = 0; i < count; ++i) values[i] = first;
  const tutti_buffers buffers = {.send = values, .receive = values, .count = count};
  const tutti_operator op = options != NULL && options->scale != 0 ? TUTTI_SCALED_SUM : TUTTI_SUM;
  MUST(tutti_run(comm, GUARDED(tutti_call, .operation = TUTTI_ALLREDUCE, .type = TUTTI_FLOAT64, .op = op,
                               .buffers = &buffers, .buffer_count = 1, .options = options)));
  for (int i = 0; i < count; ++i) CHECK(values[i] == expected);
}

static void expect_choice(tutti_comm* comm, const char* expected) {
  const char* algorithm = NULL;
  MUST(tutti_last_choice(comm, &algorithm, NULL));
  CHECK(strcmp(algorithm, expected) == 0);
}

static void use_options(tutti_comm* comm, Rank* me) {
  expect_sum(comm, me->number, GUARDED(tutti_options, .settings = "allreduce=linear", .scale = 0.5), 1.5);
  expect_choice(comm, "linear");
  expect_sum(comm, me->number, GUARDED(tutti_options, .group_size = 1, .group_stride = ranks), me->number);

  size_t width = 3;
  char word[] = {'a', 'b', (char)('0' + me->number), 0};
  const tutti_buffers buffers = {.send = word, .receive = word, .count = 1};
  const tutti_call* call =
      GUARDED(tutti_call, .operation = TUTTI_ALLREDUCE, .type = TUTTI_OPAQUE, .op = TUTTI_USER,
              .buffers = &buffers, .buffer_count = 1,
              .options = GUARDED(tutti_options, .function = keep_left, .function_context = &width,
                                 .element_size = width, .completion = completion, .completion_context = me,
                                 .memory = TUTTI_HOST, .detached = 1));
  tutti_request* request = NULL;
  MUST(tutti_start(comm, call, &request));
  MUST(tutti_request_wait(request));
  MUST(tutti_request_free(request));
  CHECK(strcmp(word, "ab0") == 0 && me->completed == 1);
  MUST(tutti_prepare(comm, call, &request));
  MUST(tutti_request_start(request));
  MUST(tutti_request_free(request));
  CHECK(me->completed == 2);
}

static void use_messages(tutti_comm* comm, Rank* me) {
  int data[2] = {7, 0};
  tutti_received received = {0};
  const tutti_buffers out = {.send = data, .count = 1};
  const tutti_buffers in = {.receive = data, .count = 2};
  if (me->number == 2) {
    data[0] = 9;
    MUST(tutti_run(comm, GUARDED(tutti_call, .operation = TUTTI_SEND, .type = TUTTI_INT32, .rank = 1,
                                 .tag = 5, .buffers = &out, .buffer_count = 1)));
  } else if (me->number == 1) {
    MUST(tutti_run(
        comm, GUARDED(tutti_call, .operation = TUTTI_RECEIVE, .type = TUTTI_INT32, .rank = TUTTI_ANY_SOURCE,
                      .tag = TUTTI_ANY_TAG, .buffers = &in, .buffer_count = 1, .received = &received)));
    CHECK(data[0] == 9 && received.source == 2 && received.tag == 5 && received.count == 1);
  }
}

static void use_candidate(tutti_comm* comm, Rank* me) {
  const tutti_candidate* candidate = GUARDED(
      tutti_candidate, .name = "mine", .operations = 1U << TUTTI_ALLREDUCE, .comm_context = me, .run = serve);
  tutti_comm* copy = NULL;
  MUST(tutti_duplicate(comm, GUARDED(tutti_config, .settings = "allreduce=mine", .candidate = candidate),
                       &copy));
  int value = 0;
  MUST(tutti_allreduce(copy, &value, &value, 1, TUTTI_INT32, TUTTI_MAX));
  CHECK(value == 42 && me->served == 1);
  MUST(tutti_destroy(copy));
}

static void use_parts(tutti_comm* comm, Rank* me) {
  const tutti_config* config = GUARDED(tutti_config, .settings = "allreduce=one_shot");
  const int everyone[] = {0, 1, 2};
  tutti_comm* parts[3] = {NULL};
  MUST(tutti_split(comm, 0, -me->number, config, &parts[0]));
  MUST(tutti_subset(comm, everyone, ranks, GUARDED(tutti_exchange, .context = me, .allgather = allgather),
                    config, &parts[1]));
  MUST(tutti_shrink(parts[1], NULL, 0, config, &parts[2]));
  for (int i = 0; i < 3; ++i) {
    CHECK(tutti_rank(parts[i]) == (i == 0 ? 2 - me->number : me->number));
    if (i != 1) expect_sum(parts[i], 1, NULL, ranks);
    if (i != 1) expect_choice(parts[i], "one_shot");
    MUST(tutti_destroy(parts[i]));
  }
}

static Rank all[ranks];

static void* run_rank(void* context) {
  Rank* me = context;
  const tutti_config* config =
      GUARDED(tutti_config, .settings = "timeout=100", .idle = idle, .idle_context = me,
              .idle_seconds = 0.001, .defaults = "allreduce=recursive_doubling", .progress = progress,
              .progress_context = me, .name = "old");
  const char* text = NULL;
  MUST(tutti_setting(config, "allreduce", &text));
  CHECK(strcmp(text, "recursive_doubling") == 0);

  tutti_comm* comm = NULL;
  MUST(tutti_join_store(GUARDED(tutti_store, .context = entries, .set = store_set, .get = store_get),
                        me->number, ranks, config, &comm));
  expect_sum(comm, me->number, NULL, 3);
  expect_choice(comm, "recursive_doubling");
  /* Rank 1 waits for this one, until it has run both of its callbacks. */
  for (int tries = 0; me->number == 0 && (all[1].idled == 0 || all[1].progressed == 0); ++tries)
    CHECK(tries < 60000 && usleep(1000) == 0);
  MUST(tutti_barrier(comm));
  use_options(comm, me);
  use_messages(comm, me);
  use_candidate(comm, me);
  use_parts(comm, me);
  MUST(tutti_report(comm, TUTTI_REPORT_JSON, &text));
  CHECK(strstr(text, "\"old\"") != NULL);
  MUST(tutti_destroy(comm));

  char settings[64];
  snprintf(settings, sizeof settings, "timeout=100 host=host%d", me->number);
  const tutti_transport* transport =
      GUARDED(tutti_transport, .context = me, .max_bytes = most_bytes, .thread_safe = 1,
              .send = transport_send, .receive = transport_receive, .pending = transport_pending);
  MUST(tutti_join_exchange(GUARDED(tutti_exchange, .context = me, .allgather = allgather), me->number, ranks,
                           GUARDED(tutti_config, .settings = settings, .transport = transport), &comm));
  expect_sum(comm, me->number, NULL, 3);
  CHECK(tutti_hosts(comm) == ranks && me->sent > 0 && me->polled > 0);
  pthread_barrier_wait(&barrier);
  MUST(tutti_destroy(comm));
  return NULL;
}

int main(void) {
  pthread_t threads[ranks];
  pthread_barrier_init(&barrier, NULL, ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    all[rank].number = rank;
    CHECK(pthread_create(&threads[rank], NULL, run_rank, &all[rank]) == 0);
  }
  for (int rank = 0; rank < ranks; ++rank) pthread_join(threads[rank], NULL);
  puts("all is right");
  return 0;
}
