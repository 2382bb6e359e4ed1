#include "inspect/elf.h"

static Elf64_Shdr section_at(const elf_file *elf, size_t index) {
    Elf64_Shdr section;
    memcpy(&section, elf->bytes.data + elf->header.e_shoff + index * sizeof section,
           sizeof section);
    return section;
}

/* NVIDIA's own section types for shared, local and global memory have a size but no bytes. */
static bool has_bytes(const Elf64_Shdr *section) {
    enum { SHT_CUDA_CALLGRAPH = SHT_LOPROC + 1, SHT_CUDA_COMPAT = SHT_LOPROC + 0x86 };
    uint32_t type = section->sh_type;
    return type < SHT_LOPROC ? type != SHT_NULL && type != SHT_NOBITS
                             : type == SHT_CUDA_CALLGRAPH || type == SHT_CUDA_COMPAT;
}

span elf_section_bytes(const elf_file *elf, size_t index) {
    Elf64_Shdr section = index < elf->section_count ? section_at(elf, index) : (Elf64_Shdr){0};
    return has_bytes(&section) ? (span){elf->bytes.data + section.sh_offset, section.sh_size}
                               : (span){elf->bytes.data, 0};
}

bool elf_section_name_starts(const elf_file *elf, size_t index, const char *prefix) {
    size_t offset = section_at(elf, index).sh_name;
    return offset < elf->section_names.size &&
           span_starts(span_from(elf->section_names, offset), prefix, strlen(prefix));
}

span elf_find_section(const elf_file *elf, const char *prefix) {
    for (size_t i = 0; i < elf->section_count; i++)
        if (elf_section_name_starts(elf, i, prefix))
            return elf_section_bytes(elf, i);
    return (span){elf->bytes.data, 0};
}

static Elf64_Sym raw_symbol(const elf_file *elf, size_t index) {
    Elf64_Sym symbol = {0};
    if (index < elf->symbol_count)
        memcpy(&symbol, elf->symbols.data + index * sizeof symbol, sizeof symbol);
    return symbol;
}

elf_symbol elf_symbol_at(const elf_file *elf, size_t index) {
    Elf64_Sym symbol = raw_symbol(elf, index);
    uint32_t section = symbol.st_shndx;
    if (section == SHN_XINDEX && index < elf->symbol_sections.size / sizeof section)
        memcpy(&section, elf->symbol_sections.data + index * sizeof section, sizeof section);
    return (elf_symbol){.is_function = ELF64_ST_TYPE(symbol.st_info) == STT_FUNC,
                        .other = symbol.st_other,
                        .section = section < elf->section_count ? section : 0};
}

span elf_symbol_name(const elf_file *elf, size_t index, size_t most) {
    size_t offset = raw_symbol(elf, index).st_name;
    if (offset >= elf->symbol_names.size)
        return (span){elf->bytes.data, 0};
    span name = span_from(elf->symbol_names, offset);
    name.size = strnlen((const char *)name.data, name.size < most ? name.size : most);
    return name;
}

static bool read_header(scanner *scan, span bytes, elf_file *elf) {
    *elf = (elf_file){.bytes = bytes};
    if (bytes.size < sizeof elf->header)
        return scanner_damaged(scan, "the ELF header is cut short");
    memcpy(&elf->header, bytes.data, sizeof elf->header);
    if (elf->header.e_shoff == 0)
        return true;
    bool fits = span_holds(bytes, elf->header.e_shoff, sizeof(Elf64_Shdr));
    if (fits) {
        /* A count too large for the header is kept in section 0. */
        elf->section_count = elf->header.e_shnum ? elf->header.e_shnum : section_at(elf, 0).sh_size;
        fits = elf->section_count <= (bytes.size - elf->header.e_shoff) / sizeof(Elf64_Shdr);
    }
    return fits || scanner_damaged(scan, "the ELF file is cut short: its section table is missing");
}

bool elf_check_whole(scanner *scan, span bytes) {
    bool is_elf32 = bytes.size > EI_CLASS && bytes.data[EI_CLASS] == ELFCLASS32;
    elf_file elf;
    return is_elf32 || read_header(scan, bytes, &elf);
}

static bool check_sections(scanner *scan, elf_file *elf) {
    size_t end = elf->header.e_shoff + elf->section_count * sizeof(Elf64_Shdr);
    for (size_t i = 0; i < elf->section_count; i++) {
        Elf64_Shdr section = section_at(elf, i);
        if (!has_bytes(&section))
            continue;
        if (!span_holds(elf->bytes, section.sh_offset, section.sh_size))
            return scanner_damaged(scan, "the cubin's section %zu lies outside it", i);
        if (section.sh_offset + section.sh_size > end)
            end = section.sh_offset + section.sh_size;
    }
    size_t segments_bytes = elf->header.e_phnum * sizeof(Elf64_Phdr);
    if (!span_holds(elf->bytes, elf->header.e_phoff, segments_bytes))
        return scanner_damaged(scan, "the cubin is cut short: its segment table is missing");
    if (elf->header.e_phoff + segments_bytes > end)
        end = elf->header.e_phoff + segments_bytes;
    elf->bytes.size = end;
    return true;
}

static void find_tables(elf_file *elf) {
    size_t names = elf->header.e_shstrndx;
    elf->section_names =
        elf_section_bytes(elf, names == SHN_XINDEX ? section_at(elf, 0).sh_link : names);
    for (size_t i = 0; i < elf->section_count; i++) {
        Elf64_Shdr section = section_at(elf, i);
        if (section.sh_type == SHT_SYMTAB) {
            elf->symbols = elf_section_bytes(elf, i);
            elf->symbol_count = elf->symbols.size / sizeof(Elf64_Sym);
            elf->symbol_names = elf_section_bytes(elf, section.sh_link);
        } else if (section.sh_type == SHT_SYMTAB_SHNDX && !elf->symbol_sections.size) {
            elf->symbol_sections = elf_section_bytes(elf, i);
        }
    }
}

bool elf_open(scanner *scan, span bytes, elf_file *elf) {
    if (!read_header(scan, bytes, elf))
        return false;
    if (elf->section_count == 0 || elf->header.e_shentsize != sizeof(Elf64_Shdr))
        return scanner_damaged(scan, "the cubin has no section table");
    if (elf->section_count > LIMIT_SECTIONS)
        return scanner_refuse(scan, "a cubin is past the limit of %d sections", LIMIT_SECTIONS);
    if (!check_sections(scan, elf))
        return false;
    find_tables(elf);
    return elf->symbol_count > 0 || scanner_damaged(scan, "the cubin has no symbol table");
}
