// Defines a function with the driver's name for each hooked entry point.
#include "preload/exports.hpp"

#include "preload/dispatch.hpp"

namespace cotenant::preload {

// IF_HOOKED(kind, text) is nothing for the kind `passes`, whose probe macro adds an argument, and else the text.
#define PROBE_passes ~, DROP
#define DROP(...)
#define KEEP(...) __VA_ARGS__
#define SECOND(first, second, ...) second
#define CHOOSE(...) SECOND(__VA_ARGS__, KEEP, ~)
#define IF_HOOKED(probe, ...) CHOOSE(probe)(__VA_ARGS__)

#define WORDS Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, Word k
#define ENTRY(name, kind, stream)                                                                            \
  IF_HOOKED(                                                                                                 \
      PROBE_##kind, [[gnu::visibility("default")]] CUresult hook_##name(WORDS) __asm__(#name);               \
      CUresult hook_##name(WORDS) {                                                                          \
        return dispatch({Entry::id_##name, {a, b, c, d, e, f, g, h, i, j, k}, __builtin_return_address(0)}); \
      })
#include "preload/entry_points.def"
#undef ENTRY

void* hook_address(Entry entry) {
  switch (entry) {
#define ENTRY(name, kind, stream) \
  IF_HOOKED(PROBE_##kind, case Entry::id_##name : return reinterpret_cast<void*>(&hook_##name);)
#include "preload/entry_points.def"
#undef ENTRY
    default:
      return nullptr;
  }
}

}  // namespace cotenant::preload
