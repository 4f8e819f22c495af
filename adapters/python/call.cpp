#include "call.hpp"

namespace tutti::python {
namespace {

enum Argument : std::size_t {
  operation_argument,
  input_argument,
  output_argument,
  operator_argument,
  rank_argument,
  tag_argument,
  input_counts_argument,
  output_counts_argument,
};

/// How much one side holds.
enum class Length : std::uint8_t { count, count_for_each_rank, counts };

struct Form {
  const char* name;
  bool reduces;
  Length input;
  Length output;
};

constexpr Length one = Length::count;
constexpr Length each = Length::count_for_each_rank;
constexpr Length listed = Length::counts;

/// By tutti_operation.
constexpr std::array<Form, TUTTI_RECEIVE + 1> forms{{
    {"allreduce", true, one, one},
    {"reduce", true, one, one},
    {"broadcast", false, one, one},
    {"allgather", false, one, each},
    {"allgatherv", false, one, listed},
    {"reduce_scatter", true, each, one},
    {"reduce_scatterv", true, listed, one},
    {},  // The padded form is for GCL's programs.
    {"alltoall", false, each, each},
    {"alltoallv", false, listed, listed},
    {"gather", false, one, each},
    {"gatherv", false, one, listed},
    {"scatter", false, each, one},
    {"scatterv", false, listed, one},
    {"scan", true, one, one},
    {"exscan", true, one, one},
    {"barrier", false, one, one},
    {"send", false, one, one},
    {"receive", false, one, one},
}};

constexpr std::array<std::pair<const char*, tutti_operator>, 13> operators{{
    {"sum", TUTTI_SUM},
    {"product", TUTTI_PRODUCT},
    {"prod", TUTTI_PRODUCT},
    {"min", TUTTI_MIN},
    {"max", TUTTI_MAX},
    {"mean", TUTTI_MEAN},
    {"square_add", TUTTI_SQUARE_ADD},
    {"logical_and", TUTTI_LOGICAL_AND},
    {"logical_or", TUTTI_LOGICAL_OR},
    {"logical_xor", TUTTI_LOGICAL_XOR},
    {"bitwise_and", TUTTI_BITWISE_AND},
    {"bitwise_or", TUTTI_BITWISE_OR},
    {"bitwise_xor", TUTTI_BITWISE_XOR},
}};

tutti_operator operator_named(PyObject* given) {
  for (const auto& [name, op] : operators) {
    if (PyUnicode_Check(given) && PyUnicode_CompareWithASCIIString(given, name) == 0) return op;
  }
  const char* text = nullptr;
  const Object shown(PyObject_ASCII(given));
  if (PyArg_Parse(shown.get(), "s", &text) == 0) throw Raised{};
  std::string message = std::string("op cannot be ") + text + ": expected one of";
  for (const auto& [name, op] : operators) message += std::string(" '") + name + "'";
  raise(TUTTI_ERROR_ARGUMENT, message);
}

}  // namespace

Call::Call(const Caller& caller, std::span<PyObject* const> arguments) : comm_(caller.communicator.shared()) {
  const auto object = [&](Argument index) { return index < arguments.size() ? arguments[index] : Py_None; };
  const auto number = [&](Argument index) {
    return index < arguments.size() ? integer_of<int>(arguments[index]) : 0;
  };
  call_.operation = static_cast<tutti_operation>(number(operation_argument));
  call_.rank = number(rank_argument);
  call_.tag = number(tag_argument);
  const Form& form = forms.at(call_.operation);
  if (form.reduces) call_.op = operator_named(object(operator_argument));

  PyObject* const in = object(input_argument);
  PyObject* const out = object(output_argument);
  is_in_place_ = in == out;
  if (out != Py_None) output_ = Array(out, true, form.name);
  if (in != Py_None && !is_in_place_) input_ = Array(in, false, form.name);
  if (!(needs_input() ? input() : model()).exists() && call_.operation != TUTTI_BARRIER)
    refuse("the array is None");
  check_elements(form.reduces);

  const Elements& elements = model().elements();
  call_.type = elements.type;
  buffers_ = {
      .send = input().data(), .receive = output_.data(), .count = check_lengths() * elements.per_value};
  result_ = Object::of(out);
  if (call_.operation == TUTTI_BROADCAST) {
    // The root gives only an input, so that it may be read-only.
    buffers_.send = buffers_.receive = model().data();
    if (out == Py_None) result_ = Object::of(in);
  }
  if (form.input == listed && input().exists()) {
    if (read_counts(object(input_counts_argument), input_counts_) != input().values())
      refuse("the counts do not add up to the first dimension, which is " + std::to_string(input().rows()));
    buffers_.send_counts = input_counts_.data();
  }
  if (form.output == listed && output_.exists()) {
    check_output(read_counts(object(output_counts_argument), output_counts_));
    buffers_.receive_counts = output_counts_.data();
  }

  if (!caller.settings.empty()) options_.settings = caller.settings.c_str();
  options_.memory = model().memory();
  if (elements.type == TUTTI_OPAQUE) options_.element_size = elements.size;
  if (options_.settings != nullptr || options_.memory != TUTTI_HOST || elements.type == TUTTI_OPAQUE)
    call_.options = &options_;
}

bool Call::needs_input() const {
  const tutti_operation operation = call_.operation;
  const bool is_from_root =
      operation == TUTTI_BROADCAST || operation == TUTTI_SCATTER || operation == TUTTI_SCATTERV;
  return is_from_root ? call_.rank == tutti_rank(comm_.get()) : operation != TUTTI_RECEIVE;
}

void Call::check_elements(bool reduces) const {
  if (input_.exists() && output_.exists()) {
    if (input_.elements() != output_.elements()) refuse("the array and out must have one dtype");
    if (input_.memory() != output_.memory()) refuse("the array and out must be on one device");
  }
  const Elements& elements = model().elements();
  if (reduces && elements.type == TUTTI_OPAQUE) {
    refuse(
        "arrays of this dtype can be moved, but not reduced. That needs bool, or integers, floats or "
        "complex numbers of 8 to 64 bits a part, in this machine's byte order");
  }
  if (reduces && elements.per_value > 1 && call_.op != TUTTI_SUM && call_.op != TUTTI_MEAN)
    refuse("complex numbers take only the operators sum and mean");
}

std::uint64_t Call::check_lengths() const {
  const Form& form = forms[call_.operation];
  const auto blocks_of = [&](Length length) -> std::uint64_t {
    return length == each ? tutti_size(comm_.get()) : 1;
  };
  if (!input().exists() || form.input == listed) return form.output == listed ? 0 : output_.values();
  std::uint64_t count = input().values();
  if (const std::uint64_t blocks = blocks_of(form.input); blocks > 1) {
    if (input().rows() % blocks != 0)
      refuse(std::to_string(blocks) + " ranks cannot share a first dimension of " +
             std::to_string(input().rows()) + " equally");
    count /= blocks;
  }
  if (form.output != listed) check_output(count * blocks_of(form.output));
  return count;
}

void Call::check_output(std::uint64_t values) const {
  if (output_.exists() && output_.values() != values)
    refuse("out has " + std::to_string(output_.values()) + " elements, but needs " + std::to_string(values));
}

std::uint64_t Call::read_counts(PyObject* rows, std::vector<std::uint64_t>& counts) const {
  const Object list(PySequence_List(rows));
  const Py_ssize_t ranks = tutti_size(comm_.get());
  if (const Py_ssize_t given = PyList_Size(list.get()); given != ranks)
    refuse("there are " + std::to_string(given) + " counts for " + std::to_string(ranks) + " ranks");
  std::uint64_t total = 0;
  for (Py_ssize_t rank = 0; rank < ranks; ++rank) {
    const auto count = integer_of<std::uint64_t>(PyList_GetItem(list.get(), rank));
    std::uint64_t values = 0;
    if (__builtin_mul_overflow(count, input().row_values(), &values) ||
        __builtin_add_overflow(total, values, &total))
      refuse("the counts are too large");
    counts.push_back(values * input().elements().per_value);
  }
  return total;
}

void Call::pack() {
  input_.pack();
  // These two may leave some of the output as it is.
  if (is_in_place_ || call_.operation == TUTTI_RECEIVE || call_.operation == TUTTI_EXSCAN) output_.pack();
}

tutti_status Call::run() {
  pack();
  const tutti_status status = tutti_run(comm_.get(), &call_);
  if (status == TUTTI_SUCCESS) unpack();
  return status;
}

tutti_status Call::start(tutti_completion_callback completion, void* context, tutti_request** request) {
  pack();
  options_.completion = completion;
  options_.completion_context = context;
  // A GPU's stream need not wait, since the program does.
  options_.detached = 1;
  call_.options = &options_;
  return tutti_start(comm_.get(), &call_, request);
}

Object Call::result() const {
  if (call_.operation != TUTTI_RECEIVE) return Object::of(result_.get());
  static constinit Import received("tutti._requests", "Received");
  const unsigned long long values = received_.count / output_.elements().per_value;
  return Object(PyObject_CallFunction(received.get(), "iiK", received_.source, received_.tag, values));
}

void Call::refuse(const std::string& reason) const {
  raise(TUTTI_ERROR_ARGUMENT, forms[call_.operation].name + (": " + reason));
}

}  // namespace tutti::python
