// Everything that is built for the virtual GPU is linked to this library, whose constructor thus runs before theirs.
// It has Python answer their calls, however they were loaded. A program starts again inside Python.

#include <dlfcn.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <vector>

namespace {

constexpr int kNoVerdict = 3;

template <class Function> Function* find(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

void restart_in_python(int count, char** arguments) {
  char program[PATH_MAX] = {};
  if (readlink("/proc/self/exe", program, sizeof program - 1) < 0) return;
  std::vector<const char*> words = {LT_PYTHON, "-P", "-m", "lt_harness.virtual.cuda.loading", program};
  words.insert(words.end(), arguments, arguments + count + 1);
  execv(LT_PYTHON, const_cast<char**>(words.data()));
}

bool connect_to_python() {
  const auto is_running = find<int()>("Py_IsInitialized");
  if (!is_running || !is_running()) return false;
  const int state = find<int()>("PyGILState_Ensure")();
  const char* statement = "__import__('lt_harness.virtual.cuda.loading', fromlist=['loading']).on_load()";
  const bool failed = find<int(const char*, void*)>("PyRun_SimpleStringFlags")(statement, nullptr);
  find<void(int)>("PyGILState_Release")(state);
  return !failed;
}

__attribute__((constructor)) void start(int count, char** arguments) {
  if (find<void()>("lt_program_entry") && !find<int()>("Py_IsInitialized")) {
    restart_in_python(count, arguments);
  } else if (connect_to_python()) {
    return;
  }
  std::fputs("lt-harness: this process has loaded code that was built for the virtual GPU, which it does not have. "
             "Run it under lt-harness, or build that code again for a real GPU.\n", stderr);
  _exit(kNoVerdict);
}

}  // namespace
