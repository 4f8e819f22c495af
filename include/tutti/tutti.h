/* The whole binary interface of tutti. docs/api.md is its manual.
 *
 * Counts and offsets are in elements. A struct that starts with `size` may grow: set that field to
 * sizeof the struct and zero every field that you do not use. Fields beyond `size` count as zero, so a
 * program that was compiled against an earlier version keeps working. */
#ifndef TUTTI_TUTTI_H
#define TUTTI_TUTTI_H

/* NOLINTBEGIN(modernize-*): this header is C. */
#include <stddef.h>
#include <stdint.h>

#define TUTTI_VERSION_MAJOR 0
#define TUTTI_VERSION_MINOR 1
#define TUTTI_VERSION_PATCH 0

#define TUTTI_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Errors ---- */

typedef enum tutti_status {
  TUTTI_SUCCESS = 0,
  /* The call was refused: buffers are untouched and the communicator still works. */
  TUTTI_ERROR_ARGUMENT = 1,
  TUTTI_ERROR_SETTING = 2,
  TUTTI_ERROR_UNSUPPORTED = 3,
  /* The communicator has failed, on every rank, and stays failed. */
  TUTTI_ERROR_MISMATCH = 4,
  TUTTI_ERROR_PEER = 5,
  TUTTI_ERROR_TIMEOUT = 6,
  TUTTI_ERROR_ABORTED = 7,
  TUTTI_ERROR_INTERRUPTED = 8,
  TUTTI_ERROR_SYSTEM = 9,
  TUTTI_ERROR_INTERNAL = 10,
  /* The communicator belongs to the parent of this process. */
  TUTTI_ERROR_FORKED = 11
} tutti_status;

/* The message of this thread's latest error, valid until its next one. */
TUTTI_API const char* tutti_last_error(void);
TUTTI_API const char* tutti_version(void);

/* ---- Elements and operators ---- */

typedef enum tutti_type {
  TUTTI_INT8 = 0,
  TUTTI_UINT8 = 1,
  TUTTI_INT16 = 2,
  TUTTI_UINT16 = 3,
  TUTTI_INT32 = 4,
  TUTTI_UINT32 = 5,
  TUTTI_INT64 = 6,
  TUTTI_UINT64 = 7,
  TUTTI_FLOAT16 = 8,
  TUTTI_BFLOAT16 = 9,
  TUTTI_FLOAT32 = 10,
  TUTTI_FLOAT64 = 11,
  TUTTI_BOOL = 12,
  TUTTI_OPAQUE = 13 /* elements of tutti_options.element_size bytes; only TUTTI_USER reduces them */
} tutti_type;

typedef enum tutti_operator {
  TUTTI_SUM = 0,     /* on bool: or */
  TUTTI_PRODUCT = 1, /* on bool: and */
  TUTTI_MIN = 2,
  TUTTI_MAX = 3,
  TUTTI_MEAN = 4,        /* on integers: the wrapped sum, divided towards zero; not for bool */
  TUTTI_SCALED_SUM = 5,  /* each rank's input times its own tutti_options.scale; floats only */
  TUTTI_SQUARE_ADD = 6,  /* not for bool */
  TUTTI_LOGICAL_AND = 7, /* logical and bitwise operators: integers and bool */
  TUTTI_LOGICAL_OR = 8,
  TUTTI_LOGICAL_XOR = 9,
  TUTTI_BITWISE_AND = 10,
  TUTTI_BITWISE_OR = 11,
  TUTTI_BITWISE_XOR = 12,
  TUTTI_USER = 13 /* tutti_options.function */
} tutti_operator;

/* Sets right[i] = left[i] op right[i], where `left` stems from lower ranks. It must be associative,
 * may run on any thread, and must not call tutti. Its arrays are as aligned as the call's buffers. */
typedef void (*tutti_function)(const void* left, void* right, uint64_t count, void* context);

/* ---- Communicators ---- */

typedef struct tutti_comm tutti_comm;
typedef struct tutti_request tutti_request;
typedef struct tutti_call tutti_call;

/* Runs on a waiting thread, with no lock held. A non-zero result interrupts the wait. */
typedef int (*tutti_idle_callback)(void* context);

/* Carries datagrams between the ranks of a job, reliably and in order for each pair. It replaces TCP.
 * No function may block or call tutti. The first two return 1 if done, 0 to be tried again, -1 on failure.
 * `receive` is given room for max_bytes. `context` must live until the job's last communicator is gone. */
typedef struct tutti_transport {
  size_t size;
  void* context;
  size_t max_bytes; /* of a datagram: at least 1024, equal on all ranks */
  int thread_safe;  /* zero: only threads that are inside a tutti call use it */
  int (*send)(void* context, int rank, const void* data, size_t bytes);
  int (*receive)(void* context, int* rank, void* data, size_t* bytes);
  /* May be NULL. The number of datagrams to `rank` from the oldest that still needs this rank to move it on,
   * or -1 on failure. No call ends while one of its own is among them. */
  int (*pending)(void* context, int rank);
} tutti_transport;

/* An algorithm of the caller's, which settings can name. It serves blocking, unfused calls on host memory,
 * on the calling thread, and must not use the communicator that `comm_context` describes. */
typedef struct tutti_candidate {
  size_t size;
  const char* name;
  uint32_t operations; /* bit 1 << tutti_operation for each collective that it serves */
  void* comm_context;
  tutti_status (*run)(void* comm_context, const tutti_call* call);
  /* Non-zero: the tuner tries it, and keeps it where it is fastest. All ranks must then agree on which
   * calls are blocking, which are fused, and which use host memory. It does not compete for TUTTI_USER. */
  int competes;
  /* May be NULL. Like `run`, but it leaves the call's buffers alone. Where sums must repeat, the candidate
   * cannot compete, and a report times this in its place. */
  tutti_status (*shadow)(void* comm_context, const tutti_call* call);
  /* Non-zero: the tuner makes ranks wait for each other only within calls that do so anyway. Those are a
   * barrier, and an ALLREDUCE, ALLGATHER, ALLTOALL or REDUCE_SCATTER with a count above zero. Empty blocks
   * are not waited for, and small calls may run far ahead of a late receiver. All ranks must give the same.
   */
  int adds_no_waits;
  /* Sums of floats must repeat, so a candidate that competes takes either all of those that cross hosts
   * (non-zero), or none but sums of two ranks, which have one order. All ranks must give the same. */
  int takes_sums_between_hosts;
  /* May be NULL. In a GATHER, SCATTER, their V forms or an ALLTOALLV, a block that comes straight from
   * `source` with another count than its receiver gave is then no mismatch: this returns room for its `count`
   * elements, and the receive buffer's block stays as it is. NULL refuses. It may run on any thread, and must
   * not call tutti. Ranks whose counts differ may choose different algorithms, so name one. */
  void* (*redirect)(void* comm_context, int source, uint64_t count);
} tutti_candidate;

/* Every function accepts NULL for the defaults. A new communicator inherits its parent's settings and
 * idle callback, but not its candidate. */
typedef struct tutti_config {
  size_t size;
  const char* settings; /* "name=value name=value" */
  tutti_idle_callback idle;
  void* idle_context;
  double idle_seconds;              /* the longest sleep between two calls of `idle`; zero: 0.1 */
  const tutti_transport* transport; /* only when joining */
  const tutti_candidate* candidate;
  /* The rest counts only when joining. */
  const char* defaults; /* like `settings`, but a settings file overrides them too */
  /* Keeps another library's traffic moving: a thread that waits in a call runs it every few microseconds,
   * and at least every 200. It must not block or call tutti. */
  void (*progress)(void* context);
  void* progress_context;
  /* What messages call the communicator, in place of "world": up to 48 letters, digits, spaces and "_-.:". */
  const char* name;
  /* Ranks that give communicators of one and the same job keep their connections and shared memory with each
   * other, even if those communicators have failed, and bring along what the tuner has learnt. They make new
   * ones if a setting that is fixed on joining differs, or with a transport, candidate or `progress` here.
   * Either way the two jobs fail and end apart. */
  tutti_comm* within;
} tutti_config;

/* Plain bytes: send them to the other ranks in a way that you trust. Whoever has them can join. */
typedef struct tutti_id {
  char bytes[256];
} tutti_id;

/* `set` returns 0, or -1 on failure. `get` returns 1 if the key exists, 0 if it does not yet (or it may
 * block until it does), -1 on failure. It sets *bytes to the value's length and copies at most `capacity`
 * bytes; a longer value is asked for again. Keys are printable text. */
typedef struct tutti_store {
  size_t size;
  void* context;
  int (*set)(void* context, const char* key, const void* value, size_t bytes);
  int (*get)(void* context, const char* key, void* value, size_t capacity, size_t* bytes);
} tutti_store;

/* The program's own way to talk. `allgather` waits for all ranks concerned, puts the `bytes` of each into
 * `all` in rank order, and returns 0, or -1 on failure. */
typedef struct tutti_exchange {
  size_t size;
  void* context;
  int (*allgather)(void* context, const void* own, void* all, size_t bytes);
} tutti_exchange;

/* The value that a setting would have on joining. The text is valid until this thread asks for another. */
TUTTI_API tutti_status tutti_setting(const tutti_config* config, const char* name, const char** value);

/* For adapters: what the innermost launcher says about this process. It connects to nothing, starts no thread
 * and reads no key. The text is empty if the launcher does not say, and valid until this thread asks again.
 *
 *   launcher     tutti, torchrun, openmpi, hydra, slurm, pals, pmi, pmix, mvapich or script
 *   rank, size   empty also if only a PMI or PMIx server knows them
 *   job          a text that all ranks have, and no other job on their hosts
 *   one_host     true if all ranks are known to share a host, otherwise false
 *   host, ports  a host that all ranks know by name, and FIRST-LAST: ports there that follow from `job`
 *   listens      true on the one rank that is to listen there, otherwise false */
TUTTI_API tutti_status tutti_launch_property(const char* name, const char** value);

/* Joins the job that the environment describes. A process started on its own is a job of one. */
TUTTI_API tutti_status tutti_join(const tutti_config* config, tutti_comm** comm);
/* An id serves one job. The process that made it must live until all ranks have joined. It expires if no
 * rank has come within that process's join_timeout. */
TUTTI_API tutti_status tutti_make_id(const tutti_config* config, tutti_id* id);
TUTTI_API tutti_status tutti_join_id(const tutti_id* id, int rank, int size, const tutti_config* config,
                                     tutti_comm** comm);
TUTTI_API tutti_status tutti_join_store(const tutti_store* store, int rank, int size,
                                        const tutti_config* config, tutti_comm** comm);
TUTTI_API tutti_status tutti_join_exchange(const tutti_exchange* exchange, int rank, int size,
                                           const tutti_config* config, tutti_comm** comm);
/* A job of the ranks of an MPI intra-communicator, given as (uintptr_t)MPI_COMM_WORLD. See docs/mpi.md. */
TUTTI_API tutti_status tutti_join_mpi(uintptr_t mpi_comm, const tutti_config* config, tutti_comm** comm);

#define TUTTI_ANY_RANK (-1)
/* Waits, for up to join_timeout, until a running job admits this process with tutti_grow. It gets `rank` if
 * the grown communicator has that rank and no other newcomer has taken it; otherwise one of the last. */
TUTTI_API tutti_status tutti_join_running(const char* addresses, int rank, const tutti_config* config,
                                          tutti_comm** comm);

#define TUTTI_NO_COLOR (-1)
/* Ranks of one color form a communicator, ordered by key, then rank. TUTTI_NO_COLOR gives NULL. */
TUTTI_API tutti_status tutti_split(tutti_comm* comm, int color, int key, const tutti_config* config,
                                   tutti_comm** part);
TUTTI_API tutti_status tutti_duplicate(tutti_comm* comm, const tutti_config* config, tutti_comm** copy);
/* A communicator of the listed ranks of `comm`, in that order. Only they call it, at any time and from any
 * thread, and `exchange` is among them. */
TUTTI_API tutti_status tutti_subset(tutti_comm* comm, const int* ranks, int count,
                                    const tutti_exchange* exchange, const tutti_config* config,
                                    tutti_comm** part);
/* A communicator of the ranks of `comm` that are still there, in their order, without the `count` that
 * `excluded` lists. All of them call it, once, whether or not `comm` has failed. See docs/api.md. */
TUTTI_API tutti_status tutti_shrink(tutti_comm* comm, const int* excluded, int count,
                                    const tutti_config* config, tutti_comm** rest);
/* A collective that admits up to `count` newcomers, and waits up to `seconds` for that many. `addresses`
 * lists HOST:PORT or @NAME, with commas: from the first call on, the members listen at those that are their
 * hosts'. `grown` has all members, in their order, and the newcomers. It is NULL if nobody was admitted.
 * `comm` still works either way. See docs/elastic.md. */
TUTTI_API tutti_status tutti_grow(tutti_comm* comm, const char* addresses, int count, double seconds,
                                  const tutti_config* config, tutti_comm** grown);
/* Fails the communicator on every rank. Any thread may call it. */
TUTTI_API tutti_status tutti_abort(tutti_comm* comm, const char* reason);
/* Local. Requests that are still running keep the communicator alive until they are freed. */
TUTTI_API tutti_status tutti_destroy(tutti_comm* comm);

/* These give -1 for NULL. */
TUTTI_API int tutti_rank(const tutti_comm* comm);
TUTTI_API int tutti_size(const tutti_comm* comm);
TUTTI_API int tutti_hosts(const tutti_comm* comm);

/* The algorithm of the latest collective that has started, and why it was chosen; empty before the
 * first. The texts live as long as the communicator. Either pointer may be NULL. */
TUTTI_API tutti_status tutti_last_choice(tutti_comm* comm, const char** algorithm, const char** reason);

typedef enum tutti_report_format { TUTTI_REPORT_TEXT = 0, TUTTI_REPORT_JSON = 1 } tutti_report_format;
/* What has run on this rank's communicators of the job, and why: see docs/tuning.md. Local. The text is
 * valid until this thread asks for another. */
TUTTI_API tutti_status tutti_report(tutti_comm* comm, tutti_report_format format, const char** text);
/* For adapters: tells the report that so many calls in all were left to another library, and why. */
TUTTI_API tutti_status tutti_report_passed(tutti_comm* comm, const char* call, const char* reason,
                                           uint64_t calls);

/* ---- Buffers that the ranks of a host read directly ---- */

/* Local and pooled. Memory is aligned to 64 bytes and outlives communicators. */
TUTTI_API tutti_status tutti_allocate(size_t bytes, void** memory);
TUTTI_API tutti_status tutti_free(void* memory);

/* ---- Buffers that are not contiguous ---- */

typedef struct tutti_layout tutti_layout;

/* `count` repetitions, `stride` bytes apart and from `offset` on, of either a run of `bytes` or `inner`. */
typedef struct tutti_layout_part {
  int64_t offset;
  uint64_t count;
  int64_t stride;
  uint64_t bytes;
  const tutti_layout* inner;
} tutti_layout_part;

/* Says where a buffer's data lies: in these parts, in their order, and then in the same again every `extent`
 * bytes, for as long as a call needs. An inner layout counts once, so its own extent is not used. Local. */
TUTTI_API tutti_status tutti_layout_create(const tutti_layout_part* parts, size_t count, int64_t extent,
                                           tutti_layout** layout);
/* Calls and other layouts that use it may live on. */
TUTTI_API tutti_status tutti_layout_free(tutti_layout* layout);
/* Copies the first `bytes` of the data. A NULL layout is contiguous, so this also packs and unpacks. */
TUTTI_API tutti_status tutti_layout_copy(void* to, const tutti_layout* to_layout, const void* from,
                                         const tutti_layout* from_layout, uint64_t bytes);

/* ---- Calls in general: blocking, non-blocking, persistent, fused ---- */

/* With p ranks, each operation uses these fields of tutti_buffers:
 *
 *   operation               send holds          receive holds
 *   ALLREDUCE, SCAN         count               count
 *   EXSCAN                  count               count (rank 0's is left alone)
 *   REDUCE                  count               count, on the root
 *   BROADCAST               count, on the root  count
 *   ALLGATHER               count               p * count
 *   ALLGATHERV              count               receive_counts
 *   GATHER                  count               p * count, on the root
 *   GATHERV                 count               receive_counts, on the root
 *   SCATTER                 p * count, on root  count
 *   SCATTERV                send_counts, root   count
 *   REDUCE_SCATTER          p * count           count
 *   REDUCE_SCATTERV         send_counts         count
 *   REDUCE_SCATTER_PADDED   count               ceil(count / p); zeros where the input has ended
 *   ALLTOALL                p * count           p * count
 *   ALLTOALLV               send_counts         receive_counts
 *   SEND                    count
 *   RECEIVE                                     at most count
 *
 * In place: where one side holds a block per rank, the other points at this rank's own block in it;
 * otherwise send equals receive (for ALLTOALLV, with equal counts and offsets). Other overlaps are errors. */
typedef enum tutti_operation {
  TUTTI_ALLREDUCE = 0,
  TUTTI_REDUCE = 1,
  TUTTI_BROADCAST = 2,
  TUTTI_ALLGATHER = 3,
  TUTTI_ALLGATHERV = 4,
  TUTTI_REDUCE_SCATTER = 5,
  TUTTI_REDUCE_SCATTERV = 6,
  TUTTI_REDUCE_SCATTER_PADDED = 7,
  TUTTI_ALLTOALL = 8,
  TUTTI_ALLTOALLV = 9,
  TUTTI_GATHER = 10,
  TUTTI_GATHERV = 11,
  TUTTI_SCATTER = 12,
  TUTTI_SCATTERV = 13,
  TUTTI_SCAN = 14,
  TUTTI_EXSCAN = 15,
  TUTTI_BARRIER = 16,
  TUTTI_SEND = 17,
  TUTTI_RECEIVE = 18
} tutti_operation;

/* The arrays have an entry per rank. NULL offsets mean packed blocks. */
typedef struct tutti_buffers {
  const void* send;
  void* receive;
  uint64_t count;
  const uint64_t* send_counts;
  const uint64_t* send_offsets;
  const uint64_t* receive_counts;
  const uint64_t* receive_offsets;
} tutti_buffers;

#define TUTTI_ANY_SOURCE (-1)
#define TUTTI_ANY_TAG (-1)

typedef struct tutti_received {
  int source;
  int tag;
  uint64_t count;
} tutti_received;

/* Runs once for each start of a request, on any thread, with no lock held, before a wait returns. It may
 * start other requests, but must not wait or free its own. `message` is empty on success. */
typedef void (*tutti_completion_callback)(tutti_status status, const char* message, void* context);

/* Where all the buffers of a call are. Ranks may differ. See docs/devices.md. */
typedef enum tutti_memory {
  TUTTI_HOST = 0,
  TUTTI_CUDA = 1, /* the stream is a cudaStream_t; NULL is the legacy default stream */
  TUTTI_SYCL = 2  /* the stream points at a sycl::queue, which must live as long as the request */
} tutti_memory;

typedef struct tutti_options {
  size_t size;
  const char* settings; /* for this call only */
  /* With device memory, the call comes after the stream's earlier work and before its later work. Where
   * the stream cannot wait for a request, starting or attaching that does. */
  void* stream;
  /* The ranks form groups of group_size members, group_stride apart, which all run the collective at
   * once; counts and the root refer to a group. Zero: all ranks, and a stride of 1. */
  int group_size;
  int group_stride;
  double scale;            /* TUTTI_SCALED_SUM */
  tutti_function function; /* TUTTI_USER */
  void* function_context;
  int commutative;                      /* non-zero lets `function` combine ranks in any order */
  size_t element_size;                  /* TUTTI_OPAQUE */
  tutti_completion_callback completion; /* non-blocking and persistent calls */
  void* completion_context;
  tutti_memory memory;
  int detached; /* non-zero: later work on the stream does not wait for a request */
  /* With TUTTI_UINT8, in a call that does not reduce: the type that this rank takes the bytes for. Ranks may
   * differ. A process warns once if it receives bytes that their sender took for another type, and both
   * types are wider than a byte. */
  tutti_type content;
  /* Non-zero: like a receive, a send that nothing has matched times out only while a thread blocks on it. */
  int stands_by;
  /* Non-zero: `function` is quick, waits for nothing and needs no more than 16 bytes of alignment. Small
   * calls then run it under tutti's lock, which is faster, and perhaps beside another call's function. */
  int function_is_brief;
  /* Where the data of `send` and of `receive` lies; counts still say how much there is. Each list has one
   * entry for its whole buffer or, if that side has offsets, one for each rank's block, which then starts at
   * its offset. A NULL list or entry is contiguous. Ranks may differ. Not for fused calls or device memory.
   */
  const tutti_layout* const* send_layouts;
  const tutti_layout* const* receive_layouts;
  /* If not NULL, the candidate's `redirect` gets this in place of its comm_context. */
  void* redirect_context;
} tutti_options;

/* tutti copies the description, so only the data and `received` must outlive the call. */
struct tutti_call {
  size_t size;
  tutti_operation operation;
  tutti_type type;
  tutti_operator op;
  int rank; /* the root, destination or source */
  int tag;  /* at least 0 */
  const tutti_buffers* buffers;
  size_t buffer_count;          /* several are fused: as a call on each, or for a message as one buffer */
  tutti_received* received;     /* may be NULL */
  const tutti_options* options; /* may be NULL */
};

TUTTI_API tutti_status tutti_run(tutti_comm* comm, const tutti_call* call);
/* The call advances while the caller does other work. */
TUTTI_API tutti_status tutti_start(tutti_comm* comm, const tutti_call* call, tutti_request** request);
/* Checks the call and starts nothing. With a candidate, it also refuses a call that the settings give to
 * that, or to an algorithm that cannot serve it. */
TUTTI_API tutti_status tutti_prepare(tutti_comm* comm, const tutti_call* call, tutti_request** request);

/* Starts a prepared or finished request (again). */
TUTTI_API tutti_status tutti_request_start(tutti_request* request);
/* Makes later work on a detached request's stream wait for it after all. So several requests that need each
 * other can start together. It does nothing once the request has finished, or with host memory. */
TUTTI_API tutti_status tutti_request_attach(tutti_request* request);
/* Both return the call's own status once it has finished. */
TUTTI_API tutti_status tutti_request_test(tutti_request* request, int* finished);
TUTTI_API tutti_status tutti_request_wait(tutti_request* request);
/* Waits for a running call first; a receive that no message has matched is cancelled. */
TUTTI_API tutti_status tutti_request_free(tutti_request* request);

/* For adapters: waits until `rank` has begun the collective that the caller's next would meet, and gives its
 * operation, type, op, root and count. None of the caller's collectives may be running.
 * TUTTI_ERROR_UNSUPPORTED if that rank sent the caller nothing in it, and is 256 calls further; or if it is a
 * higher rank that is peeking too. */
TUTTI_API tutti_status tutti_peek(tutti_comm* comm, int rank, tutti_call* call, uint64_t* count);

/* ---- Shorthands for tutti_run on one buffer ---- */

TUTTI_API tutti_status tutti_allreduce(tutti_comm* comm, const void* send, void* receive, uint64_t count,
                                       tutti_type type, tutti_operator op);
TUTTI_API tutti_status tutti_reduce(tutti_comm* comm, const void* send, void* receive, uint64_t count,
                                    tutti_type type, tutti_operator op, int root);
TUTTI_API tutti_status tutti_broadcast(tutti_comm* comm, void* data, uint64_t count, tutti_type type,
                                       int root);
TUTTI_API tutti_status tutti_allgather(tutti_comm* comm, const void* send, void* receive, uint64_t count,
                                       tutti_type type);
TUTTI_API tutti_status tutti_reduce_scatter(tutti_comm* comm, const void* send, void* receive, uint64_t count,
                                            tutti_type type, tutti_operator op);
TUTTI_API tutti_status tutti_alltoall(tutti_comm* comm, const void* send, void* receive, uint64_t count,
                                      tutti_type type);
TUTTI_API tutti_status tutti_gather(tutti_comm* comm, const void* send, void* receive, uint64_t count,
                                    tutti_type type, int root);
TUTTI_API tutti_status tutti_scatter(tutti_comm* comm, const void* send, void* receive, uint64_t count,
                                     tutti_type type, int root);
TUTTI_API tutti_status tutti_scan(tutti_comm* comm, const void* send, void* receive, uint64_t count,
                                  tutti_type type, tutti_operator op);
TUTTI_API tutti_status tutti_exscan(tutti_comm* comm, const void* send, void* receive, uint64_t count,
                                    tutti_type type, tutti_operator op);
TUTTI_API tutti_status tutti_barrier(tutti_comm* comm);
TUTTI_API tutti_status tutti_send(tutti_comm* comm, const void* data, uint64_t count, tutti_type type,
                                  int destination, int tag);
TUTTI_API tutti_status tutti_receive(tutti_comm* comm, void* data, uint64_t count, tutti_type type,
                                     int source, int tag, tutti_received* received);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
