# cmake -DINPUT=NAME.ptx -DOUTPUT=FILE.c -P EmbedPtx.cmake
# Defines `const char gm_NAME_ptx[]`: the file's text and a NUL.

get_filename_component(name ${INPUT} NAME_WE)
file(READ ${INPUT} text)
string(REPLACE "\\" "\\\\" text "${text}")
string(REPLACE "\"" "\\\"" text "${text}")
string(REPLACE "?" "\\?" text "${text}")
string(REPLACE "\n" "\\n\"\n\"" text "${text}")
file(WRITE ${OUTPUT} "const char gm_${name}_ptx[] =\n\"${text}\";\n")
