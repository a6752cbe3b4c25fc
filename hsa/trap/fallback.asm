// The trap handler for a driver that passes no trap on. See trap.asm.

.set BY_SIGNAL, 1
.include "trap.asm"
