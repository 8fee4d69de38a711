// Part of every file in a build with sanitizers. A test's child may have no environment and nobody reading its output,
// so the options are built in and reports go to files. Daemons end with _exit, which leaves nothing to check for leaks.
extern "C" [[gnu::weak, gnu::used, gnu::visibility("default"), gnu::no_sanitize_address]] const char*
__asan_default_options() {
  return "log_path=" GPUWARD_REPORTS "/report:handle_sigill=1:detect_leaks=0:verify_asan_link_order=0";
}
