/* Checked access to a little-endian ELF64 file at any alignment. */
#ifndef TCMM_INSPECT_ELF_H
#define TCMM_INSPECT_ELF_H

#include <elf.h>

#include "inspect/scanner.h"

typedef struct {
    span bytes; /* ends where the file does */
    Elf64_Ehdr header;
    size_t section_count, symbol_count;
    span section_names, symbols, symbol_names, symbol_sections;
} elf_file;

/* Checks that every section lies inside `bytes`, so that the rest cannot fail. */
bool elf_open(scanner *scan, span bytes, elf_file *elf);

/* Fails if a host ELF file is cut short, which would hide kernels. */
bool elf_check_whole(scanner *scan, span bytes);

/* Empty for a section that takes no room in the file. */
span elf_section_bytes(const elf_file *elf, size_t index);
bool elf_section_name_starts(const elf_file *elf, size_t index, const char *prefix);
span elf_find_section(const elf_file *elf, const char *prefix);

typedef struct {
    bool is_function;
    uint8_t other;
    size_t section; /* 0 if it is defined elsewhere */
} elf_symbol;

/* All zero for an index out of range. */
elf_symbol elf_symbol_at(const elf_file *elf, size_t index);
/* At most the first `most` bytes. */
span elf_symbol_name(const elf_file *elf, size_t index, size_t most);

#endif
