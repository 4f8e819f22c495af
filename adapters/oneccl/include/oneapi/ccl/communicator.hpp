// How ranks meet, and the communicators that they make.
#pragma once

#include "oneapi/ccl/attributes.hpp"
#include "oneapi/ccl/places.hpp"

struct tutti_comm;

namespace ccl {

/// Checks the settings in the environment.
CCL_API void init(const init_attr& attr = default_init_attr);

namespace detail {
class dropped_requests;
class rendezvous;
}  // namespace detail

class CCL_API kvs_interface {
 public:
  virtual ~kvs_interface() = default;
  /// For a key that is not there yet, it may wait or return nothing.
  virtual vector_class<char> get(const string_class& key) = 0;
  virtual void set(const string_class& key, const vector_class<char>& data) = 0;
  virtual int get_id() { return 0; }
};

/// A place where ranks meet. A program's own kvs_interface may forward to one.
class CCL_API kvs final : public kvs_interface {
 public:
  static constexpr size_t address_max_size = 256;
  using address_type = array_class<char, address_max_size>;

  explicit kvs(const address_type& address);
  ~kvs() override;

  address_type get_address() const;
  vector_class<char> get(const string_class& key) override;
  void set(const string_class& key, const vector_class<char>& data) override;

 private:
  std::unique_ptr<detail::rendezvous> rendezvous_;
};

CCL_API shared_ptr_class<kvs> create_main_kvs(const kvs_attr& attr = default_kvs_attr);
inline shared_ptr_class<kvs> create_kvs(const kvs::address_type& address,
                                        const kvs_attr& = default_kvs_attr) {
  return std::make_shared<kvs>(address);
}

/// Destroying one waits for the operations on queues whose events were dropped.
class CCL_API communicator {
 public:
  explicit communicator(std::shared_ptr<tutti_comm> handle, device place = {}, context scope = {});
  communicator(communicator&&) = default;
  communicator& operator=(communicator&&) = default;

  int rank() const;
  int size() const;
  device get_device() const { return device_; }
  context get_context() const { return context_; }
  communicator split(int color, int key, bool external_use = false) const;
  /// Ranks keep their order. With a group and no color, all stay together.
  communicator split(const comm_split_attr& attr) const;

  /// For tutti's own interface.
  tutti_comm* handle() const { return handle_.get(); }
  std::weak_ptr<tutti_comm> weak_handle() const { return handle_; }
  std::weak_ptr<detail::dropped_requests> dropped() const { return dropped_; }

 private:
  std::shared_ptr<tutti_comm> handle_;
  device device_;
  context context_;
  std::shared_ptr<detail::dropped_requests> dropped_;
};

/// A communicator for each rank of this process.
CCL_API vector_class<communicator> create_communicators(int size,
                                                        const vector_class<pair_class<int, device>>& ranks,
                                                        const context& scope,
                                                        const shared_ptr_class<kvs_interface>& store,
                                                        const comm_attr& attr = default_comm_attr);
inline vector_class<communicator> create_communicators(int size, const map_class<int, device>& ranks,
                                                       const context& scope,
                                                       const shared_ptr_class<kvs_interface>& store,
                                                       const comm_attr& attr = default_comm_attr) {
  return create_communicators(size, vector_class<pair_class<int, device>>(ranks.begin(), ranks.end()), scope,
                              store, attr);
}

CCL_API communicator create_communicator(int size, int rank, const device& place, const context& scope,
                                         const shared_ptr_class<kvs_interface>& store,
                                         const comm_attr& attr = default_comm_attr);
inline communicator create_communicator(int size, int rank, const shared_ptr_class<kvs_interface>& store,
                                        const comm_attr& attr = default_comm_attr) {
  return create_communicator(size, rank, device(), context(), store, attr);
}

inline communicator split_communicator(const communicator& comm, int color, int key) {
  return comm.split(color, key);
}

namespace preview {

/// The job of the launcher.
CCL_API communicator create_communicator(const comm_attr& attr = default_comm_attr);

/// Unless this process has all the ranks, each process of the launcher's job must have as many.
CCL_API vector_class<communicator> create_communicators(int size, const vector_class<device>& devices,
                                                        const context& scope,
                                                        const shared_ptr_class<kvs_interface>& store,
                                                        const comm_attr& attr = default_comm_attr);
inline communicator create_communicator(int size, const shared_ptr_class<kvs_interface>& store,
                                        const comm_attr& attr = default_comm_attr) {
  return std::move(preview::create_communicators(size, {device()}, context(), store, attr).front());
}

/// Splits them all at once, so they may be ranks of the same communicator.
CCL_API vector_class<communicator> split_communicators(
    const vector_class<pair_class<communicator, comm_split_attr>>& attrs);

}  // namespace preview

}  // namespace ccl
