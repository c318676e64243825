"""Linux's /dev/i2c-N as a program sees it (linux/i2c-dev.h), so that the real smbus2 runs on it.

A process that has this file as its sitecustomize reaches the test's devices by a socket.
"""

import ctypes
import errno
import fcntl
import json
import os
import socket
import struct

SOCKET_VARIABLE = "STAND_IN_I2C_SOCKET"
_SLAVE, _FUNCS, _SMBUS = 0x0703, 0x0705, 0x0720
_BYTE_DATA, _I2C_BLOCK_DATA = 2, 8


def system_calls(ask):
    """An os.open and an ioctl. ``ask(request)`` answers with an errno and the bytes read."""
    real_open, real_ioctl, opened = os.open, fcntl.ioctl, {}

    def kernel(**request):
        code, data = ask(request)
        if code:
            raise OSError(code, os.strerror(code))
        return bytes(data)

    def open_(path, *arguments, **options):
        if not str(path).startswith("/dev/i2c-"):
            return real_open(path, *arguments, **options)
        kernel(bus=(bus := int(path.removeprefix("/dev/i2c-"))))
        opened[descriptor := real_open(os.devnull, os.O_RDWR)] = {"bus": bus}
        return descriptor

    def ioctl(descriptor, request, *arguments):
        if request == _SLAVE:
            opened[descriptor]["address"] = arguments[0]
            kernel(**opened[descriptor])
        elif request == _SMBUS:
            is_read, register, size, data = struct.unpack("BBIP", bytes(arguments[0]))
            if (is_read, size) == (1, _BYTE_DATA):
                ctypes.memmove(data, kernel(**opened[descriptor], sent=[register], wanted=1), 1)
            elif not is_read and size in (_BYTE_DATA, _I2C_BLOCK_DATA):
                block = ctypes.string_at(data, 34)
                values = block[:1] if size == _BYTE_DATA else block[1 : 1 + block[0]]
                kernel(**opened[descriptor], sent=[register, *values], wanted=0)
            else:
                raise OSError(errno.EOPNOTSUPP, "the stand-in lacks this transfer")
        elif request != _FUNCS:
            return real_ioctl(descriptor, request, *arguments)
        return 0

    return open_, ioctl


def _ask_by_socket(request):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
        line.bind("")
        line.settimeout(30)
        line.sendto(json.dumps(request).encode(), "\0" + os.environ[SOCKET_VARIABLE])
        return json.loads(line.recv(1024))


if __name__ == "sitecustomize":
    os.open, fcntl.ioctl = system_calls(_ask_by_socket)
