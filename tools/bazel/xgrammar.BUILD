# server/grammar supplies the two logging functions.
cc_library(
    name = "xgrammar",
    srcs = glob([
        "cpp/*.cc",
        "cpp/converter_ext/*.cc",
        "cpp/support/*.cc",
        "cpp/**/*.h",
        "3rdparty/picojson/*.h",
    ]),
    hdrs = glob([
        "include/**/*.h",
        "3rdparty/dlpack/include/**/*.h",
    ]),
    copts = [
        "-std=c++17",
        "-w",
        "-fno-sanitize=all",
        "-Iexternal/xgrammar/3rdparty/picojson",
    ],
    includes = [
        "3rdparty/dlpack/include",
        "include",
    ],
    local_defines = [
        "XGRAMMAR_ENABLE_CPPTRACE=0",
        "XGRAMMAR_ENABLE_INTERNAL_CHECK=0",
        "XGRAMMAR_LOG_CUSTOMIZE=1",
    ],
    visibility = ["//visibility:public"],
)
