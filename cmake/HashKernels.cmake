# Script: writes a "sha256  name" line to OUTPUT for each of FATBINS.

list(SORT FATBINS)
set(lines "")
foreach(fatbin IN LISTS FATBINS)
    file(SHA256 ${fatbin} hash)
    get_filename_component(name ${fatbin} NAME_WE)
    string(APPEND lines "${hash}  ${name}\n")
endforeach()
file(WRITE ${OUTPUT} "${lines}")
