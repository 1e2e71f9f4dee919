/* The opcodes of the pickle format, under the names that Python's pickletools module gives them. */
#pragma once

enum {
    OP_PROTO = 0x80,
    OP_FRAME = 0x95,
    OP_STOP = '.',

    OP_MARK = '(',
    OP_POP = '0',
    OP_POP_MARK = '1',
    OP_DUP = '2',

    OP_BINGET = 'h',
    OP_LONG_BINGET = 'j',
    OP_BINPUT = 'q',
    OP_LONG_BINPUT = 'r',
    OP_MEMOIZE = 0x94,

    OP_NONE = 'N',
    OP_NEWTRUE = 0x88,
    OP_NEWFALSE = 0x89,
    OP_BININT = 'J',
    OP_BININT1 = 'K',
    OP_BININT2 = 'M',
    OP_LONG1 = 0x8A,
    OP_LONG4 = 0x8B,
    OP_BINFLOAT = 'G',

    OP_BINSTRING = 'T',
    OP_SHORT_BINSTRING = 'U',
    OP_BINUNICODE = 'X',
    OP_SHORT_BINUNICODE = 0x8C,
    OP_BINUNICODE8 = 0x8D,
    OP_BINBYTES = 'B',
    OP_SHORT_BINBYTES = 'C',
    OP_BINBYTES8 = 0x8E,
    OP_BYTEARRAY8 = 0x96,

    OP_EMPTY_LIST = ']',
    OP_LIST = 'l',
    OP_APPEND = 'a',
    OP_APPENDS = 'e',
    OP_EMPTY_DICT = '}',
    OP_DICT = 'd',
    OP_SETITEM = 's',
    OP_SETITEMS = 'u',
    OP_EMPTY_TUPLE = ')',
    OP_TUPLE = 't',
    OP_TUPLE1 = 0x85,
    OP_TUPLE2 = 0x86,
    OP_TUPLE3 = 0x87,
    OP_EMPTY_SET = 0x8F,
    OP_ADDITEMS = 0x90,
    OP_FROZENSET = 0x91,

    OP_GLOBAL = 'c',
    OP_INST = 'i',
    OP_STACK_GLOBAL = 0x93
};

/* PERSID, BINPERSID, REDUCE, BUILD, OBJ, NEWOBJ, EXT1, EXT2, EXT4, NEWOBJ_EX, NEXT_BUFFER and
 * READONLY_BUFFER: each needs an object from outside the file. */
#define OBJECT_OPCODES "PQRbo\x81\x82\x83\x84\x92\x97\x98"
