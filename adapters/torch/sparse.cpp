// The sum of sparse tensors is all their entries together, so this allreduce gathers them.
#include <c10/core/GradMode.h>

#include "backend.hpp"

namespace tutti::pytorch {
namespace {

/// The number of entries, then all that the ranks must agree on.
at::Tensor summary_of(const at::Tensor& tensor, c10d::ReduceOp::RedOpType op) {
  std::vector<std::int64_t> numbers{tensor._nnz(), static_cast<std::int64_t>(tensor.scalar_type()), op,
                                    tensor.sparse_dim()};
  numbers.insert(numbers.end(), tensor.sizes().begin(), tensor.sizes().end());
  return at::tensor(numbers, at::kLong);
}

}  // namespace

// It blocks, since the sizes of its later calls depend on the first.
WorkPtr Backend::allreduce_sparse(Tensors& tensors, const c10d::AllreduceOptions& options) {
  Call last(c10d::OpType::_ALLREDUCE_SPARSE, "tutti:sparse_all_reduce", TUTTI_ALLREDUCE);
  const c10d::ReduceOp::RedOpType op = options.reduceOp;
  if (tensors.size() != 1 || !tensors.front().is_sparse()) last.refuse("a rank gives one sparse COO tensor");
  at::Tensor& tensor = tensors.front();
  if (op != c10d::ReduceOp::SUM && !(op == c10d::ReduceOp::AVG && tensor.is_floating_point()))
    last.refuse("sparse tensors take only SUM, and AVG if they hold floats");
  last.put_on(tensor.device());

  const c10::NoGradGuard without_autograd;
  const c10d::AllgatherOptions blocking{.timeout = options.timeout, .asyncOp = false};
  const at::Tensor own = tensor.coalesce();
  at::Tensor summary = summary_of(own, op);
  at::Tensor summaries = at::empty({getSize(), summary.numel()}, summary.options());
  _allgather_base(summaries, summary, blocking);
  std::vector<std::int64_t> entries;
  for (int rank = 0; rank < getSize(); ++rank) {
    if (!summaries[rank].slice(0, 1).equal(summary.slice(0, 1)))
      last.refuse("rank ", rank, "'s call has another shape, dtype or operator than rank ", getRank(),
                  "'s, on ", own.sizes(), " of ", own.scalar_type());
    entries.push_back(summaries[rank][0].item<std::int64_t>());
  }

  const auto gather_rows = [&](const at::Tensor& rows) {
    std::vector<std::int64_t> shape = rows.sizes().vec();
    shape.front() = c10::sum_integers(entries);
    at::Tensor all = at::empty(shape, rows.options());
    Lists outputs{all.split_with_sizes(entries)};
    Tensors inputs{rows};
    allgather(outputs, inputs, blocking);
    return all;
  };
  const at::Tensor indices = gather_rows(own._indices().t()).t();
  const at::Tensor values = gather_rows(own._values());
  const at::Tensor sum =
      at::_sparse_coo_tensor_unsafe(indices, values, own.sizes(), own.options()).coalesce();
  if (op == c10d::ReduceOp::AVG) sum._values().div_(getSize());
  tensor.copy_(sum);
  last.place.finish();
  // A call with no steps: it only carries the result.
  last.results = tensors;
  return submit(last, options.timeout, true);
}

}  // namespace tutti::pytorch
