/*
 * What the chaperon and sjail-output.so agree on. The real srun is told to write to
 * OUTPUT_PREFIX SOCKET/NAME. Nothing can exist below /dev/null, so without the library it fails.
 *
 * The library connects to the abstract socket SOCKET and sends one packet: "t." if the file is to
 * be truncated or else "a.", and then NAME. The answer is an int: 0 with a descriptor, or an errno.
 */
#pragma once

#define OUTPUT_LIBRARY_PATH PKGLIBEXECDIR "/sjail-output.so"
#define OUTPUT_PREFIX "/dev/null/"
#define OUTPUT_SOCKET_PREFIX "sjail-output-"
#define OUTPUT_PACKET_MAX 128
