#pragma once

/* Takes now the page faults that a forked process would meet later. Needs Linux 5.14 to help. */
void prefault(void);
