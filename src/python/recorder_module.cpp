// stepwatch._recorder: the base class of stepwatch.Run. `log` is here so that a dict of plain
// numbers reaches the journal without running any Python; the rest takes converted arguments.
#include "python/glue.h"

#include <unistd.h>

#include <array>

#include "base/clock.h"
#include "base/json.h"
#include "base/server_address.h"
#include "base/text.h"
#include "journal/flight_summary.h"
#include "python/output_hooks.h"
#include "python/stack_sampler.h"
#include "recorder/capture/capture.h"
#include "recorder/earlier_attempts.h"
#include "recorder/fatal_signals.h"
#include "recorder/loader_workers.h"
#include "recorder/process_hooks.h"
#include "recorder/recorder.h"
#include "recorder/stack_dump.h"
#include "recorder/verdict_link.h"
#include "schema/events.h"
#include "schema/layout.h"

namespace stepwatch::python {
namespace {

using recorder::Author;
using recorder::Recorder;
using Arguments = std::span<PyObject* const>;

struct RunObject {
  PyObject base;
  std::shared_ptr<Recorder>* recorder;
  bool has_pending_values;
  uint8_t calls;
  recorder::Footprint footprint;
};

RunObject& run_of(PyObject* self) { return *reinterpret_cast<RunObject*>(self); }

Recorder& recorder_of(PyObject* self) {
  if (run_of(self).recorder == nullptr) throw std::logic_error("a Run comes from stepwatch.init()");
  return **run_of(self).recorder;
}

// Returns false, with no exception set, unless all keys are strings and all values plain numbers.
bool read_plain_metrics(PyObject* dict, Metric* out) {
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &value) != 0; ++out) {
    if (!PyUnicode_CheckExact(key)) return false;
    if (PyFloat_CheckExact(value)) [[likely]] {
      out->value = PyFloat_AsDouble(value);
    } else if (PyLong_CheckExact(value) || PyBool_Check(value)) {
      out->value = PyLong_AsDouble(value);
      if (out->value == -1 && PyErr_Occurred() != nullptr) return PyErr_Clear(), false;
    } else {
      return false;
    }
    Py_ssize_t size = 0;
    const char* const text = PyUnicode_AsUTF8AndSize(key, &size);
    if (text == nullptr) return PyErr_Clear(), false;
    out->key = {text, static_cast<size_t>(size)};
  }
  return true;
}

// Valid until the next call. The GIL guards the buffer: nothing between filling and using it can
// run Python code.
[[gnu::hot]] std::optional<std::span<const Metric>> plain_metrics(PyObject* values) {
  static auto* const kBuffer = new std::vector<Metric>(journal::kMaxNamesInList);
  if (!PyDict_CheckExact(values)) return std::nullopt;
  const auto size = static_cast<size_t>(PyDict_Size(values));
  if (size > kBuffer->size()) kBuffer->resize(size);
  if (!read_plain_metrics(values, kBuffer->data())) return std::nullopt;
  return std::span(kBuffer->data(), size);
}

constexpr int kCallsOfAFootprint = 64;

// In the order in which `log` needs them.
void note_footprint(PyObject* self, std::span<const Metric> metrics) {
  recorder::Footprint& footprint = run_of(self).footprint = {};
  footprint.add_code(PyLong_AsLongLongAndOverflow, PyDict_Size, PyDict_Next, PyFloat_AsDouble,
                     PyUnicode_AsUTF8AndSize);
  footprint.add(metrics.data(), std::min<size_t>(metrics.size(), 16) * sizeof(Metric));
  footprint.add(run_of(self).recorder);
  recorder_of(self).add_footprint_of_log(footprint);
}

bool try_plain_log(PyObject* self, Arguments arguments, PyObject* keywords) {
  static PyObject* const kStep = PyUnicode_InternFromString("step");
  run_of(self).footprint.prefetch();
  const size_t keyword_count = keywords == nullptr ? 0 : PyTuple_Size(keywords);
  if (run_of(self).has_pending_values || arguments.empty() ||
      arguments.size() + keyword_count > 2 ||
      (keyword_count == 1 && PyTuple_GetItem(keywords, 0) != kStep)) {
    return false;
  }
  std::optional<int64_t> step;
  if (PyObject* given = arguments.size() + keyword_count == 2 ? arguments.data()[1] : Py_None;
      given != Py_None) {
    if (!PyLong_CheckExact(given)) return false;
    int overflow = 0;
    step = PyLong_AsLongLongAndOverflow(given, &overflow);
    if (overflow != 0 || step == journal::kAbsent) return false;
  }
  const auto metrics = plain_metrics(arguments[0]);
  if (!metrics) return false;
  recorder_of(self).log(*metrics, step);
  if (++run_of(self).calls % kCallsOfAFootprint == 2) note_footprint(self, *metrics);
  return true;
}

[[gnu::hot]] PyObject* log(PyObject* self, PyObject* const* arguments, Py_ssize_t count,
                           PyObject* keywords) {
  return guarded([&] {
    if (try_plain_log(self, {arguments, static_cast<size_t>(count)}, keywords)) return none();
    const Owned positional = own(PyTuple_New(count));
    for (Py_ssize_t i = 0; i < count; ++i) {
      PyTuple_SetItem(positional.get(), i, Py_NewRef(arguments[i]));
    }
    const Owned named = own(PyDict_New());
    for (Py_ssize_t i = 0; keywords != nullptr && i < PyTuple_Size(keywords); ++i) {
      PyDict_SetItem(named.get(), PyTuple_GetItem(keywords, i), arguments[count + i]);
    }
    const Owned general = own(PyObject_GetAttrString(self, "_convert_and_log"));
    return PyObject_Call(general.get(), positional.get(), named.get());
  });
}

Options options_from(std::string_view json) {
  const Json given = parse_json(json);
  Options options;
  given.at("name").get_to(options.name);
  given.at("project").get_to(options.project);
  given.at("tags").get_to(options.tags);
  given.at("rank").get_to(options.rank);
  given.at("world_size").get_to(options.world_size);
  given.at("stage").get_to(options.stage);
  given.at("max_duration").get_to(options.max_duration);
  given.at("ignore_keys").get_to(options.ignore_keys);
  given.at("log_interval").get_to(options.log_interval);
  given.at("strict").get_to(options.strict);
  given.at("attach").get_to(options.attach);
  given.at("server").get_to(options.server);
  given.at("logs").get_to(options.logs);
  given.at("group").get_to(options.group);
  return options;
}

PyObject* open(PyObject* self, Arguments arguments) {
  Options options = options_from(text_of(arguments[0]));
  if (arguments[1] != Py_None) options.dir = bytes_in(arguments[1]);
  const auto recorder = Recorder::open(options);
  delete std::exchange(run_of(self).recorder, new std::shared_ptr(recorder));
  const journal::Header& header = recorder->header();
  return Py_BuildValue(
      "NNiiyNii", new_text(header.project), new_text(header.name), header.rank.value_or(0),
      header.world_size.value_or(1), recorder->directory().c_str(),
      new_text(is_server_address(header.destination) ? header.destination : ""),
      static_cast<int>(recorder->disabled()), static_cast<int>(recorder->setup().keeps_output));
}

PyObject* stamp(PyObject* self, Arguments arguments) {
  const recorder::Stamp now = recorder_of(self).stamp(integer_of(arguments[0]));
  return Py_BuildValue("LL", static_cast<long long>(now.step), static_cast<long long>(now.unix_ns));
}

PyObject* log_at(PyObject* self, Arguments arguments) {
  const recorder::Stamp at{integer_of(arguments[1]).value(), integer_of(arguments[2]).value()};
  recorder_of(self).log_at(plain_metrics(arguments[0]).value(), at);
  return none();
}

PyObject* set_pending(PyObject* self, Arguments arguments) {
  run_of(self).has_pending_values = arguments[0] == Py_True;
  return none();
}

PyObject* ignores(PyObject* self, Arguments arguments) {
  return PyBool_FromLong(static_cast<long>(
      matches_any(recorder_of(self).header().ignore_keys, text_of(arguments[0]))));
}

PyObject* has_logged(PyObject* self, Arguments arguments) {
  return PyBool_FromLong(static_cast<long>(recorder_of(self).has_logged(text_of(arguments[0]))));
}

StepOptions step_options(PyObject* work_units) {
  return work_units == Py_None ? StepOptions{} : StepOptions{PyFloat_AsDouble(work_units)};
}

// The thread that begins a run's steps is the one that is sampled.
Recorder& stepping_recorder_of(PyObject* self) {
  Recorder& recorder = recorder_of(self);
  sample_this_thread_for(*run_of(self).recorder);
  return recorder;
}

PyObject* begin_step(PyObject* self, Arguments arguments) {
  return PyLong_FromUnsignedLongLong(stepping_recorder_of(self).begin_step(
      integer_of(arguments[0]).value(), step_options(arguments[1])));
}

PyObject* prepare_step(PyObject* self, Arguments arguments) {
  return PyLong_FromUnsignedLongLong(
      stepping_recorder_of(self).prepare_step(integer_of(arguments[0]).value()));
}

PyObject* confirm_step(PyObject* self, Arguments arguments) {
  recorder_of(self).confirm_step(integer_of(arguments[0]).value(), integer_of(arguments[1]).value(),
                                 step_options(arguments[2]));
  return none();
}

PyObject* describe_step(PyObject* self, Arguments arguments) {
  recorder_of(self).describe_step(integer_of(arguments[0]).value(),
                                  step_options(arguments[1]).work_units, arguments[2] == Py_True);
  return none();
}

// Takes a name and whether it is a wait, and perhaps the wait's group, operation and members.
PyObject* switch_phase(PyObject* self, Arguments arguments) {
  const Py_ssize_t size = PyTuple_Size(arguments[0]);
  if (size != 2 && size != 5) throw std::logic_error("a phase is a tuple of two or five");
  const auto text = [&](Py_ssize_t i) {
    return i < size ? text_of(PyTuple_GetItem(arguments[0], i)) : std::string_view();
  };
  recorder_of(self).switch_phase(
      {text(0), PyTuple_GetItem(arguments[0], 1) == Py_True, text(2), text(3), text(4)});
  return none();
}

PyObject* set_microbatch(PyObject* self, Arguments arguments) {
  recorder_of(self).set_microbatch(static_cast<int32_t>(integer_of(arguments[0]).value()),
                                   static_cast<int32_t>(integer_of(arguments[1]).value()));
  return none();
}

PyObject* set_latest_step(PyObject* self, Arguments arguments) {
  recorder_of(self).set_latest_step(integer_of(arguments[0]).value());
  return none();
}

PyObject* take_logged_step(PyObject* self, Arguments /*arguments*/) {
  return new_integer(recorder_of(self).take_logged_step());
}

PyObject* earlier_progress(PyObject* self, Arguments /*arguments*/) {
  const Recorder& recorder = recorder_of(self);
  std::optional<recorder::EarlierProgress> earlier;
  without_gil([&] { earlier = recorder::earlier_progress(recorder.setup()); });
  if (!earlier) return none();
  return Py_BuildValue(
      "LN", static_cast<long long>(earlier->last_completed_step),
      earlier->has_finished ? PyFloat_FromDouble(to_seconds(earlier->start_unix_ns)) : none());
}

PyObject* flight_dump(PyObject* self, Arguments arguments) {
  const Json summary = journal::summarize_flight_dump(parse_json(bytes_in(arguments[0])));
  recorder_of(self).event(schema::event::kFlightRecorder, to_text(summary), Author::kStepwatch);
  return none();
}

PyObject* begin_phase(PyObject* self, Arguments arguments) {
  const PhaseOptions options{.wait = arguments[1] == Py_True,
                             .microbatch = integer_of(arguments[2]),
                             .group = text_of(arguments[3])};
  return PyLong_FromUnsignedLongLong(recorder_of(self).begin_phase(text_of(arguments[0]), options));
}

PyObject* end_span(PyObject* self, Arguments arguments) {
  recorder_of(self).end_span(integer_of(arguments[0]).value(), arguments[1] == Py_True);
  return none();
}

PyObject* write_fields(PyObject* self, Arguments arguments) {
  const auto kind = static_cast<journal::DocumentKind>(integer_of(arguments[0]).value());
  recorder_of(self).write_fields(kind, text_of(arguments[1]));
  return none();
}

PyObject* write_layout(PyObject* self, Arguments arguments) {
  recorder_of(self).write_layout(text_of(arguments[0]));
  return none();
}

template <Author kAuthor>
PyObject* event(PyObject* self, Arguments arguments) {
  recorder_of(self).event(text_of(arguments[0]), text_of(arguments[1]), kAuthor,
                          integer_of(arguments[2]));
  return none();
}

PyObject* write_setting(PyObject* self, Arguments arguments) {
  recorder_of(self).write_setting(text_of(arguments[0]), text_of(arguments[1]));
  return none();
}

PyObject* progress(PyObject* self, Arguments arguments) {
  recorder_of(self).progress({integer_of(arguments[0]), integer_of(arguments[1]),
                              integer_of(arguments[2]), integer_of(arguments[3]),
                              integer_of(arguments[4]), integer_of(arguments[5])});
  return none();
}

PyObject* reject(PyObject* self, Arguments arguments) {
  recorder_of(self).reject(integer_of(arguments[0]).value(), text_of(arguments[1]),
                           text_of(arguments[2]));
  return none();
}

PyObject* finish(PyObject* self, Arguments arguments) {
  const auto exit_code = static_cast<int>(integer_of(arguments[0]).value());
  Recorder& recorder = recorder_of(self);
  without_gil([&] { recorder.finish(exit_code); });
  return none();
}

// Also reaches runs whose Python objects are gone.
PyObject* record_exception_in_all(PyObject* /*module*/, Arguments arguments) {
  for (const auto& recorder : recorder::open_recorders()) {
    recorder->event(schema::event::kException, text_of(arguments[0]), Author::kStepwatch);
  }
  return none();
}

PyObject* end_all(PyObject* /*module*/, Arguments arguments) {
  for (const auto& recorder : recorder::open_recorders()) {
    recorder->end(static_cast<int>(integer_of(arguments[0]).value()));
  }
  return none();
}

PyObject* finish_all(PyObject* /*module*/, Arguments arguments) {
  recorder::finish_all(static_cast<int>(integer_of(arguments[0]).value()));
  return none();
}

void with_interpreter_lock(const std::function<void()>& work) {
  const PyGILState_STATE state = PyGILState_Ensure();
  work();
  PyGILState_Release(state);
}

int small_integer_of(PyObject* object) { return static_cast<int>(integer_of(object).value()); }

PyObject* open_stack_memory(PyObject* /*module*/, Arguments /*arguments*/) {
  return PyLong_FromLong(recorder::open_stack_memory());
}

PyObject* set_stack_source(PyObject* /*module*/, Arguments arguments) {
  recorder::set_stack_source(small_integer_of(arguments[0]), small_integer_of(arguments[1]),
                             with_interpreter_lock);
  return none();
}

PyObject* output_writer(PyObject* /*module*/, Arguments arguments) {
  return make_output_writer(small_integer_of(arguments[0]), arguments[1]);
}

PyObject* output_teller(PyObject* /*module*/, Arguments arguments) {
  return make_output_teller(small_integer_of(arguments[0]));
}

PyObject* real_destination_of(PyObject* /*module*/, Arguments arguments) {
  return new_integer(recorder::real_destination_of(small_integer_of(arguments[0])));
}

// This is called before any run opens, so the handler comes after the one that ends the runs.
void await_verdict_at_exit() {
  static const int kFirstProcess = ::getpid();
  std::atexit([] {
    if (::getpid() != kFirstProcess) return;
    std::fflush(stdout);
    recorder::await_verdict();
  });
}

template <void (*Function)()>
PyObject* call(PyObject* /*module*/, Arguments /*arguments*/) {
  Function();
  return none();
}

PyObject* format_members(PyObject* /*module*/, Arguments arguments) {
  return new_text(
      schema::format_members(parse_json(text_of(arguments[0])).get<std::vector<int>>()));
}

template <PyObject* (*Function)(PyObject*, Arguments), Py_ssize_t Count>
PyMethodDef method(const char* name) {
  auto* const checked = +[](PyObject* self, PyObject* const* arguments, Py_ssize_t count) {
    if (count != Count) return PyErr_Format(PyExc_TypeError, "expected %zd arguments", Count);
    return guarded([&] { return Function(self, {arguments, Count}); });
  };
  return {name, as_method(checked), METH_FASTCALL, nullptr};
}

void deallocate(PyObject* self) {
  delete run_of(self).recorder;
  PyTypeObject* const type = Py_TYPE(self);
  reinterpret_cast<freefunc>(PyType_GetSlot(type, Py_tp_free))(self);
  Py_DECREF(reinterpret_cast<PyObject*>(type));
}

PyObject* create_module() {
  static std::array run_methods{
      PyMethodDef{"log", as_method(log), METH_FASTCALL | METH_KEYWORDS,
                  "log($self, values, step=None)\n--\n\n"
                  "Record a dict of metrics at `step`, by default the current one.\n\n"
                  "Nested dicts flatten with '/'. What is not a number becomes metadata."},
      method<open, 2>("_open"),
      method<stamp, 1>("_stamp"),
      method<log_at, 3>("_log_at"),
      method<set_pending, 1>("_set_pending"),
      method<ignores, 1>("_ignores"),
      method<has_logged, 1>("_has_logged"),
      method<begin_step, 2>("_begin_step"),
      method<prepare_step, 1>("_prepare_step"),
      method<confirm_step, 3>("_confirm_step"),
      method<describe_step, 3>("_describe_step"),
      method<switch_phase, 1>("_switch_phase"),
      method<set_microbatch, 2>("_set_microbatch"),
      method<set_latest_step, 1>("_set_latest_step"),
      method<take_logged_step, 0>("_take_logged_step"),
      method<earlier_progress, 0>("_earlier_progress"),
      method<flight_dump, 1>("_flight_dump"),
      method<begin_phase, 4>("_begin_phase"),
      method<end_span, 2>("_end_span"),
      method<write_fields, 2>("_write_fields"),
      method<write_layout, 1>("_write_layout"),
      method<event<Author::kStepwatch>, 3>("_event"),
      method<event<Author::kUser>, 3>("_user_event"),
      method<write_setting, 2>("_write_setting"),
      method<progress, 6>("_progress"),
      method<reject, 3>("_reject"),
      method<finish, 1>("_finish"),
      PyMethodDef{}};
  static std::array run_slots{PyType_Slot{Py_tp_methods, run_methods.data()},
                              PyType_Slot{Py_tp_dealloc, reinterpret_cast<void*>(deallocate)},
                              PyType_Slot{}};
  static PyType_Spec run_spec{"stepwatch._recorder.Recorder", sizeof(RunObject), 0,
                              Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, run_slots.data()};
  static std::array functions{
      method<record_exception_in_all, 1>("record_exception_in_all"),
      method<end_all, 1>("end_all"),
      method<finish_all, 1>("finish_all"),
      method<open_stack_memory, 0>("open_stack_memory"),
      method<set_stack_source, 2>("set_stack_source"),
      method<call<recorder::watch_signals>, 0>("watch_signals"),
      method<call<recorder::watch_fatal_signals>, 0>("watch_fatal_signals"),
      method<call<recorder::answer_as_loader_worker>, 0>("answer_as_loader_worker"),
      method<call<stop_sampling>, 0>("stop_sampling"),
      method<call<await_verdict_at_exit>, 0>("await_verdict_at_exit"),
      method<output_writer, 2>("output_writer"),
      method<output_teller, 1>("output_teller"),
      method<real_destination_of, 1>("real_destination_of"),
      method<format_members, 1>("format_members"),
      PyMethodDef{}};
  static PyModuleDef definition{.m_base = PyModuleDef_HEAD_INIT,
                                .m_name = "stepwatch._recorder",
                                .m_size = -1,
                                .m_methods = functions.data()};
  Owned module = own(PyModule_Create(&definition));
  if (PyModule_AddObjectRef(module.get(), "Recorder", own(PyType_FromSpec(&run_spec)).get()) != 0 ||
      PyModule_AddStringConstant(module.get(), "VERSION", STEPWATCH_VERSION) != 0) {
    throw PythonError{};
  }
  return module.release();
}

}  // namespace
}  // namespace stepwatch::python

PyMODINIT_FUNC PyInit__recorder() {  // NOLINT(clang-diagnostic-reserved-identifier)
  return stepwatch::python::guarded(stepwatch::python::create_module);
}
