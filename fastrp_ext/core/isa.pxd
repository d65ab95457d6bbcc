from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t


cdef extern from "tiles.h" nogil:
    enum:
        TYPE_F16
        TYPE_F32
        TYPE_F64
        TYPE_U8
        TYPE_I8
        TYPE_U16
        TYPE_I16
        TYPE_I32
        TYPE_I64
        DEPTH
        LONE_RUN
        MOST_DOTS
        LINE
        SHEET
        SHEET_HEAD
        CHUNK
        SLOT_BITS
        LEAF
        BOX
        DRAW_BATCH
        SIGN_BATCH
        EXACT_BATCH
        KEY_BATCH
        MOST_KEYS
        BEST_SCORE
        UNEXPLORED
        BIT_BLOCK
        TRIAL_BATCH
        BIAS_WORD
        ERROR_WORD
        RUN_WORDS
        WEIGHT
        WEIGHT_TWICE
        STAGE_UNDO
        RUN_UNDO

    int TABLES(int)
    int DIGITS(int)
    int TABLE_SIZE(int)

    ctypedef struct PanelTiles:
        int rows
        void (*lookup)(int, const void*, const uint64_t*, ptrdiff_t, void*) noexcept nogil
        void (*gather)(
            const void*, const uint16_t*, const uint32_t*, ptrdiff_t, void*
        ) noexcept nogil
        void (*scatter)(
            const void*, const uint8_t*, const uint32_t*, ptrdiff_t, void*
        ) noexcept nogil
        void (*hadamard)(
            void*, const void*, uint64_t, const int64_t*, ptrdiff_t, void*
        ) noexcept nogil

    ctypedef struct RealTiles:
        int type, size, height, width
        double (*pack)(
            const char*, int, ptrdiff_t, ptrdiff_t, ptrdiff_t, const void*, void*, ptrdiff_t
        ) noexcept nogil
        double (*pack_lines)(
            const char*, int, ptrdiff_t, ptrdiff_t, ptrdiff_t, void*, ptrdiff_t, ptrdiff_t
        ) noexcept nogil
        double (*transpose)(
            const void*, ptrdiff_t, ptrdiff_t, ptrdiff_t, double, void*, ptrdiff_t
        ) noexcept nogil
        void (*product)(
            int, int, int, const void*, ptrdiff_t, const void*, int, double, void*, ptrdiff_t
        ) noexcept nogil
        void (*difference)(
            int, int, int, const void*, ptrdiff_t, const void*, int, double, void*, ptrdiff_t
        ) noexcept nogil
        void (*combine)(
            ptrdiff_t, const int64_t*, const int32_t*, const void*, const void*, ptrdiff_t, double,
            void*, ptrdiff_t,
        ) noexcept nogil
        void (*accumulate)(
            ptrdiff_t, const uint32_t*, const void*, const void*, int, void*
        ) noexcept nogil
        double (*scatter_rows)(
            const void*, ptrdiff_t, int, ptrdiff_t, const uint8_t*, const uint32_t*, ptrdiff_t,
            void*, ptrdiff_t,
        ) noexcept nogil
        void (*shallow)(
            ptrdiff_t, int, const void*, const void*, double, void*, ptrdiff_t
        ) noexcept nogil
        void (*lone)(int, const void*, const void*, ptrdiff_t, int, double, void*) noexcept nogil
        double (*dots)(
            int, ptrdiff_t, const void*, const void*, ptrdiff_t, int, double, void*
        ) noexcept nogil
        void (*span)(int, int, const void*, const void*, void*, ptrdiff_t) noexcept nogil
        void (*sign_gram)(
            const uint32_t*, ptrdiff_t, int, const void*, double, void*
        ) noexcept nogil
        int (*tally)(
            const void*, const void*, const void*, ptrdiff_t, double, double, double, int*, int*
        ) noexcept nogil
        void (*extremes)(const void*, ptrdiff_t, ptrdiff_t, void*, void*) noexcept nogil
        void (*secants)(
            const void*, ptrdiff_t, const void*, int, ptrdiff_t, void*, ptrdiff_t, void*, void*
        ) noexcept nogil
        double (*gap)(const void*, const void*, ptrdiff_t) noexcept nogil
        double (*dot)(const void*, const void*, ptrdiff_t) noexcept nogil
        void (*score_gaps)(const void*, const void*, ptrdiff_t, int32_t*) noexcept nogil
        void (*least_gaps)(
            const void*, ptrdiff_t, ptrdiff_t, const double*, ptrdiff_t, double*
        ) noexcept nogil
        void (*exact_gaps)(
            const void*, const void*, ptrdiff_t, const int32_t*, const int32_t*, ptrdiff_t, double*
        ) noexcept nogil
        void (*exact_rows)(
            int, const void* const*, const double*, const double*, ptrdiff_t, double*
        ) noexcept nogil
        double (*manhattan)(const void*, const void*, ptrdiff_t) noexcept nogil
        PanelTiles panel, single

    ctypedef struct Stage:
        int first, count, tail, extra

    ctypedef struct QueryTable:
        const int32_t* records
        ptrdiff_t stride
        const int32_t* floors
        const int32_t* lengths

    ctypedef struct Rounded:
        double squared_error
        int64_t squares
        int32_t undo

    ctypedef struct Digit:
        uint16_t offset, value

    ctypedef struct BitTiles:
        int digit_bits
        void (*spread)(const uint8_t*, ptrdiff_t, int, uint8_t*) noexcept nogil
        void (*add_overlaps)(const uint8_t*, const Digit*, int, int, int16_t*) noexcept nogil
        void (*count_bits)(
            const uint8_t*, ptrdiff_t, ptrdiff_t, int, const uint8_t*, int32_t*, int32_t*
        ) noexcept nogil

    ctypedef struct Tiles:
        RealTiles f32, f64
        void (*unpack)(const char*, int, ptrdiff_t, ptrdiff_t, float*) noexcept nogil
        void (*words)(
            uint64_t, uint32_t, uint32_t, const int64_t*, ptrdiff_t, uint32_t*
        ) noexcept nogil
        void (*normals)(
            uint64_t, uint32_t, uint32_t, const int64_t*, ptrdiff_t, float, float*, ptrdiff_t
        ) noexcept nogil
        double (*centre_row)(
            const char*, int, ptrdiff_t, double, const double*, double*
        ) noexcept nogil
        void (*narrow_row)(const double*, ptrdiff_t, double, float*) noexcept nogil
        float (*least_step)(const float*, ptrdiff_t) noexcept nogil
        Rounded (*round_bytes)(
            const float*, ptrdiff_t, float, float, int8_t*, int32_t*
        ) noexcept nogil
        void (*leaf_gaps)(const double*, const double*, ptrdiff_t, double*) noexcept nogil
        void (*leaf_products)(const double*, const double*, ptrdiff_t, double*) noexcept nogil
        void (*leaf_manhattan)(const double*, const double*, ptrdiff_t, double*) noexcept nogil
        BitTiles bits
        int (*flag_near)(const int16_t*, const int16_t*, int16_t, uint16_t, uint8_t*) noexcept nogil
        double (*half_sum)(int, const void*, const void*, int, ptrdiff_t) noexcept nogil

    ctypedef struct ScreenTiles:
        int (*screen)(
            const int32_t*, const Stage*, int, int, const QueryTable*, const int32_t*, int,
            int32_t*, int32_t*,
        ) noexcept nogil
        uint64_t (*screen_one)(
            const int32_t*, const Stage*, int, const int32_t*, int32_t, int32_t
        ) noexcept nogil
        int32_t (*box_distance)(const int16_t*, const int32_t*) noexcept nogil
        void (*start_both_ways)(
            const int32_t*, int, const int32_t*, const int32_t*, const QueryTable*, const int32_t*,
            int, int32_t*,
        ) noexcept nogil
        uint64_t (*reaching)(const int32_t*, int32_t) noexcept nogil
        int (*near_box)(
            const int16_t*, const int32_t*, ptrdiff_t, const int32_t*, const int32_t*, int,
            int32_t*,
        ) noexcept nogil
        void (*near_best)(
            const int32_t*, const float*, const int32_t*, const float*, ptrdiff_t, int,
            const float*, float*, uint64_t*,
        ) noexcept nogil
        void (*score_records)(
            const int32_t*, ptrdiff_t, const int32_t*, int, int, int, const int32_t*, int32_t,
            int32_t, int32_t*,
        ) noexcept nogil
        void (*keep_best)(const int32_t*, const int32_t*, uint64_t, int64_t*, int) noexcept nogil
        void (*lay_out_leaf)(const int32_t*, int, int, int32_t*) noexcept nogil


cdef extern from * nogil:
    """
    /* Without the empty statement, GCC drops any call to a function that only prefetches. */
    #define PREFETCH(address, level) ({ __builtin_prefetch(address, 0, level); __asm__(""); })
    #define prefetch(address) PREFETCH(address, 3)
    #define prefetch_to_second_level(address) PREFETCH(address, 2)
    """
    void prefetch_to_second_level(const void*)
    void prefetch(const void*)
    int lowest_bit "__builtin_ctzll"(unsigned long long)
    int parity "__builtin_parityll"(unsigned long long)


cdef const Tiles* tiles() noexcept nogil
cdef const ScreenTiles* screen_tiles() noexcept nogil
cdef const BitTiles* quickest_bit_tiles() noexcept nogil
cdef const RealTiles* real_tiles(Py_ssize_t size) noexcept nogil
