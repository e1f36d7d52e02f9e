// stepwatch._reader: queries, apart from the recorder so that a training process never loads
// SQLite.
#include "python/glue.h"

#include <array>

#include "api/answer_json.h"
#include "base/clock.h"
#include "client/open.h"

namespace stepwatch::python {
namespace {

template <typename Items, typename Convert>
Owned list_of(const Items& items, Convert convert) {
  Owned list = own(PyList_New(std::ssize(items)));
  Py_ssize_t index = 0;
  for (const auto& item : items) PyList_SetItem(list.get(), index++, own(convert(item)).release());
  return list;
}

template <typename Visit>
void for_each_in_list(PyObject* list, Visit visit) {
  if (!PyList_Check(list)) throw std::invalid_argument("expected a list");
  for (Py_ssize_t i = 0; i < PyList_Size(list); ++i) visit(PyList_GetItem(list, i));
}

PyObject* object_of(const Cell& cell) {
  if (const auto* integer = std::get_if<int64_t>(&cell)) return PyLong_FromLongLong(*integer);
  if (const auto* real = std::get_if<double>(&cell)) return PyFloat_FromDouble(*real);
  if (const auto* text = std::get_if<std::string>(&cell)) return new_text(*text);
  return none();
}

Cell cell_of(PyObject* object) {
  if (object == Py_None) return {};
  if (PyFloat_Check(object)) return PyFloat_AsDouble(object);
  if (PyUnicode_Check(object)) return std::string(text_of(object));
  return integer_cell(integer_of(object));
}

template <typename Number>
PyObject* buffer_of(const std::vector<Number>& numbers) {
  return PyByteArray_FromStringAndSize(reinterpret_cast<const char*>(numbers.data()),
                                       std::ssize(numbers) * sizeof(Number));
}

// Every function takes the directory or address first, and returns (result, warnings).
template <typename Body>
PyObject* with_runs(PyObject* directory, Body body) {
  return guarded([&] {
    const auto runs = client::open(std::string(bytes_in(directory)));
    const Owned result = body(*runs);
    return PyTuple_Pack(2, result.get(), list_of(runs->take_warnings(), new_text).get());
  });
}

bool signal_raised() {
  // Another thread may hold the GIL for milliseconds.
  thread_local int64_t next_look_ns = 0;
  if (monotonic_ns() < next_look_ns) return false;
  next_look_ns = monotonic_ns() + kNanosPerSecond / 20;
  const PyGILState_STATE state = PyGILState_Ensure();
  const bool raised = PyErr_CheckSignals() != 0;
  PyGILState_Release(state);
  return raised;
}

PyObject* sql(PyObject* /*module*/, PyObject* arguments) {
  PyObject* directory = nullptr;
  PyObject* text = nullptr;
  PyObject* given = nullptr;
  if (PyArg_ParseTuple(arguments, "SUO", &directory, &text, &given) == 0) return nullptr;
  return with_runs(directory, [&](api::Reader& runs) {
    const std::string statement(text_of(text));
    std::vector<Cell> parameters;
    for_each_in_list(given, [&](PyObject* item) { parameters.push_back(cell_of(item)); });
    Table table;
    try {
      without_gil([&] { table = runs.sql(statement, parameters, signal_raised); });
    } catch (const Error&) {
      if (PyErr_Occurred() != nullptr) throw PythonError{};
      throw;
    }
    size_t column = 0;
    const Owned columns = list_of(table.columns, [&](const std::string& /*name*/) {
      const size_t index = column++;
      return list_of(table.rows, [&](const Row& row) { return object_of(row[index]); }).release();
    });
    return own(PyTuple_Pack(2, list_of(table.columns, new_text).get(), columns.get()));
  });
}

PyObject* history(PyObject* /*module*/, PyObject* arguments) {
  PyObject* directory = nullptr;
  PyObject* name = nullptr;
  PyObject* given = nullptr;
  if (PyArg_ParseTuple(arguments, "SUO", &directory, &name, &given) == 0) return nullptr;
  return with_runs(directory, [&](api::Reader& runs) {
    const std::string run(text_of(name));
    std::optional<std::vector<std::string>> keys;
    if (given != Py_None) {
      keys.emplace();
      for_each_in_list(given, [&](PyObject* key) { keys->emplace_back(text_of(key)); });
    }
    model::History history;
    without_gil([&] { history = runs.history(run, keys); });
    const Owned values = list_of(history.keys, [](const model::History::Values& of_key) {
      return Py_BuildValue("NN", buffer_of(of_key.numbers), buffer_of(of_key.present));
    });
    return own(Py_BuildValue("ONNNO", list_of(*keys, new_text).get(), buffer_of(history.steps),
                             buffer_of(history.ranks), buffer_of(history.times), values.get()));
  });
}

PyObject* diagnose(PyObject* /*module*/, PyObject* arguments) {
  PyObject* directory = nullptr;
  PyObject* name = nullptr;
  PyObject* price = nullptr;
  PyObject* settings = nullptr;
  if (PyArg_ParseTuple(arguments, "SUOO", &directory, &name, &price, &settings) == 0)
    return nullptr;
  return with_runs(directory, [&](api::Reader& runs) {
    const std::string run(text_of(name));
    std::string json;
    diagnosis::Options options;
    if (PyFloat_Check(price)) options.gpu_hour_price = PyFloat_AsDouble(price);
    for_each_in_list(settings, [&](PyObject* pair) {
      options.settings.emplace(text_of(own(PySequence_GetItem(pair, 0)).get()),
                               text_of(own(PySequence_GetItem(pair, 1)).get()));
    });
    without_gil([&] { json = to_text(api::encode(runs.diagnose({run}, options))); });
    return own(new_text(json));
  });
}

PyObject* compare(PyObject* /*module*/, PyObject* arguments) {
  PyObject* directory = nullptr;
  PyObject* given = nullptr;
  if (PyArg_ParseTuple(arguments, "SO", &directory, &given) == 0) return nullptr;
  return with_runs(directory, [&](api::Reader& runs) {
    std::vector<std::string> names;
    for_each_in_list(given, [&](PyObject* name) { names.emplace_back(text_of(name)); });
    std::string json;
    without_gil([&] { json = to_text(api::encode(runs.compare(names))); });
    return own(new_text(json));
  });
}

PyObject* choose_place(PyObject* /*module*/, PyObject* given) {
  return guarded([&] {
    const std::string place(bytes_in(given));
    return PyBytes_FromString(
        client::choose_place(place.empty() ? std::nullopt : std::optional(place), {}).c_str());
  });
}

}  // namespace
}  // namespace stepwatch::python

PyMODINIT_FUNC PyInit__reader() {  // NOLINT(clang-diagnostic-reserved-identifier)
  using namespace stepwatch::python;
  static std::array functions{PyMethodDef{"sql", sql, METH_VARARGS, nullptr},
                              PyMethodDef{"history", history, METH_VARARGS, nullptr},
                              PyMethodDef{"diagnose", diagnose, METH_VARARGS, nullptr},
                              PyMethodDef{"compare", compare, METH_VARARGS, nullptr},
                              PyMethodDef{"choose_place", choose_place, METH_O, nullptr},
                              PyMethodDef{}};
  static PyModuleDef definition{.m_base = PyModuleDef_HEAD_INIT,
                                .m_name = "stepwatch._reader",
                                .m_size = -1,
                                .m_methods = functions.data()};
  return PyModule_Create(&definition);
}
