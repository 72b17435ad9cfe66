# The targets run on the Python that is first on PATH, so activate the virtual environment:
#   . .venv/bin/activate && bazel test --test_env=PATH //...

py_library(
    name = "library",
    srcs = glob(["remixmatch_tf/**/*.py"]),
    data = [
        "remixmatch_tf/datasets/named/mnist5k.npz",
    ] + glob([
        "flags/**/*.cfg",
        "remixmatch_tf/**/*.css",
        "remixmatch_tf/**/*.html",
        "remixmatch_tf/**/*.js",
        "remixmatch_tf/**/*.json",
    ]),
    imports = ["."],
    visibility = ["//visibility:public"],
)

py_binary(
    name = "train",
    srcs = ["train.py"],
    legacy_create_init = False,
    deps = [":library"],
)

py_binary(
    name = "remixmatch",
    srcs = ["remixmatch_tf/__main__.py"],
    legacy_create_init = False,
    main = "remixmatch_tf/__main__.py",
    deps = [":library"],
)

[
    py_test(
        name = suite + "_test",
        size = "large",
        srcs = glob([
            "tests/*.py",
            "tests/%s/**/*.py" % suite,
        ]),
        args = ["tests/" + suite] + (["tests/test_layering.py"] if suite == "job" else []),
        data = glob([
            "benchmarks/**/*.py",
            "docs/*.*",
            "examples/**/*.py",
            "tests/golden/**",
        ]) + [
            "CHANGELOG.md",
            "NOTICE",
            "README.md",
            "pyproject.toml",
            "train.py",
        ],
        legacy_create_init = False,
        main = "tests/bazel_main.py",
        deps = [":library"],
    )
    for suite in [
        "algorithms",
        "augment",
        "benchmarks",
        "cli",
        "datasets",
        "gpu",
        "graph",
        "images",
        "job",
        "labeling",
        "networks",
        "photos",
        "reporting",
        "serving",
        "tables",
        "training",
    ]
]
