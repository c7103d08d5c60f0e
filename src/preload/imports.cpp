#include "preload/imports.hpp"

#include <link.h>

#include <atomic>
#include <span>
#include <string_view>

#include "preload/driver.hpp"
#include "preload/libc_hooks.hpp"

namespace cotenant::preload {
namespace {

struct DynamicSection {
  const char* strings = nullptr;
  const Elf64_Sym* symbols = nullptr;
  std::span<const Elf64_Rela> data_relocations;
  std::span<const Elf64_Rela> call_relocations;
  bool needs_driver = false;
};

DynamicSection read_dynamic(const dl_phdr_info& file, const Elf64_Dyn* entries) {
  const auto value = [&](Elf64_Sxword tag) -> Elf64_Xword {
    for (const Elf64_Dyn* entry = entries; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
  };
  const auto address = [&](Elf64_Sxword tag) {
    // The loader makes these absolute, except where the section is read-only.
    const Elf64_Addr at = value(tag);
    return reinterpret_cast<const void*>(at < file.dlpi_addr ? at + file.dlpi_addr
                                                             : at);  // NOLINT(performance-no-int-to-ptr)
  };
  const auto relocations = [&](Elf64_Sxword table, Elf64_Sxword size) {
    return std::span(static_cast<const Elf64_Rela*>(address(table)), value(size) / sizeof(Elf64_Rela));
  };
  DynamicSection section{static_cast<const char*>(address(DT_STRTAB)),
                         static_cast<const Elf64_Sym*>(address(DT_SYMTAB)), relocations(DT_RELA, DT_RELASZ),
                         relocations(DT_JMPREL, DT_PLTRELSZ)};
  for (const Elf64_Dyn* entry = entries; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag != DT_NEEDED) continue;
    section.needs_driver |= std::string_view(section.strings + entry->d_un.d_val).starts_with("libcuda.so");
  }
  return section;
}

void add_unknown_imports(const dl_phdr_info& file, std::vector<std::string>& names) {
  for (const Elf64_Phdr& segment : std::span(file.dlpi_phdr, file.dlpi_phnum)) {
    if (segment.p_type != PT_DYNAMIC) continue;
    const DynamicSection section = read_dynamic(
        file,
        reinterpret_cast<const Elf64_Dyn*>(file.dlpi_addr + segment.p_vaddr));  // NOLINT(performance-no-int-to-ptr)
    if (!section.needs_driver) return;
    for (const auto table : {section.data_relocations, section.call_relocations}) {
      for (const Elf64_Rela& relocation : table) {
        const Elf64_Sym& symbol = section.symbols[ELF64_R_SYM(relocation.r_info)];
        if (symbol.st_shndx != SHN_UNDEF) continue;
        const std::string_view name = section.strings + symbol.st_name;
        if (name.starts_with("cu") && !find_entry(name)) names.emplace_back(name);
      }
    }
  }
}

}  // namespace

std::vector<std::string> new_unknown_imports() {
  static std::atomic<unsigned long long> loads_seen;
  struct Scan {
    std::vector<std::string> names;
    unsigned long long loads = 0;
  } scan;
  dl_iterate_phdr(
      [](dl_phdr_info* file, std::size_t /*size*/, void* data) {
        auto& found = *static_cast<Scan*>(data);
        found.loads = file->dlpi_adds;
        if (found.loads == loads_seen) return 1;
        add_unknown_imports(*file, found.names);
        return 0;
      },
      &scan);
  loads_seen = scan.loads;
  std::erase_if(scan.names,
                [](const std::string& name) { return real_dlsym(driver_handle(), name.c_str()) == nullptr; });
  return scan.names;
}

}  // namespace cotenant::preload
