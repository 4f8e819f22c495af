// The non-blocking and persistent collectives that tutti runs.
//
// The program holds a real request of MPI's, which is never started. So it is valid in every
// language. For a non-blocking call it is a
// persistent receive from a pool. For a persistent collective it is the one that MPI has made for the same
// arguments, since Open MPI's Fortran bindings write into that.
#pragma once

#include <string>

#include "mirror.hpp"

namespace tutti::mpi {

class Request {
 public:
  /// Each takes a call on a communicator that tutti serves, or passes it on, and returns MPI's error code.
  static int start(const Invocation& call, Mirror& mirror);
  /// For this one, MPI has made its own request already.
  static int prepare(const Invocation& call, Mirror& mirror);

  /// Null unless it is one of tutti's.
  static Request* find(Handle handle);
  /// Whether the program holds any, and any that is persistent.
  static bool any_is_held() { return held_count.load(std::memory_order_relaxed) > 0; }
  static bool any_is_persistent() { return persistent_count.load(std::memory_order_relaxed) > 0; }
  /// Before MPI ends.
  static void destroy_all();

  [[nodiscard]] bool is_active() const { return is_active_; }
  [[nodiscard]] bool is_persistent() const { return own_mirror_ != nullptr; }

  /// For a persistent one.
  int restart();
  /// Once they have seen the end, the output is complete.
  [[nodiscard]] bool test();
  void wait();
  /// After the end. It tells the error handler, if there has been an error, and returns the code.
  int report();
  /// The same, and then the program's handle at `place` becomes null or inactive.
  int retire(Word place);
  /// For a persistent one that is not active. Its handle is the caller's to free.
  void destroy();

 private:
  static inline constinit std::atomic<int> held_count = 0;
  static inline constinit std::atomic<int> persistent_count = 0;

  /// Null if MPI has no request to spare.
  static Request* take();
  void give_back();
  tutti_status prepare_on(tutti_comm* comm);
  void begin();
  void end(tutti_status status);
  void hold_objects(const Mirror& mirror);
  void let_objects_go();

  Handle handle_ = 0;
  Translation translation_;
  tutti_request* running_ = nullptr;  ///< It stays in the pool too, since the next call may be the same.
  Mirror* mirror_ = nullptr;          ///< That of `comm_`, until the program frees that.
  Handle comm_ = 0;
  Mirror* own_mirror_ = nullptr;
  std::atomic<bool> is_active_ = false;
  bool has_ended_ = false;
  tutti_status status_ = TUTTI_SUCCESS;
  std::string why_;
  int error_ = 0;  ///< A class of MPI's, after a run that has succeeded.
};

}  // namespace tutti::mpi
