// Prints a line of JSON with each native frame's address, saved registers and stack slots.
#include <stdio.h>
#include <unwind.h>

#ifdef __x86_64__
static const int saved[] = {3, 6, 12, 13, 14, 15};
#else
static const int saved[] = {19, 20, 21, 22, 23, 24, 25, 26, 27, 28};
#endif
static unsigned long *slot;

static _Unwind_Reason_Code print_frame(struct _Unwind_Context *frame, void *unused) {
    unsigned long *bottom = (unsigned long *)_Unwind_GetCFA(frame);
    for (int count = 0; slot && slot < bottom && count < 128; count++)
        printf(", %lu", *slot++);
    printf("]], [%lu, [0", (unsigned long)_Unwind_GetIP(frame));
    for (size_t n = 0; n < sizeof saved / sizeof *saved; n++)
        printf(", %lu", (unsigned long)_Unwind_GetGR(frame, saved[n]));
    printf("], [0");
    slot = bottom;
    return _URC_NO_REASON;
}

void print_frames(void) {
    __builtin_unwind_init(); // saves every register, so that the unwinder finds each
    slot = 0;
    printf("[[0, [], [0");
    _Unwind_Backtrace(print_frame, 0);
    puts("]]]");
    fflush(stdout);
}
