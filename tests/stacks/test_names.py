import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterd.classifiers.core.runtimes import interpreter_of, mpi_call
from counterd.collectors.stacks import ownership
from counterd.collectors.stacks.names import readable
from counterd.report.wording.lines import shortened

COUNTED = "std::_Sp_counted_base<(__gnu_cxx::_Lock_policy)2>::_M_release"


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_ZN4grid5relaxEPdi", "grid::relax"),
        ("_ZNSt16_Sp_counted_baseILN9__gnu_cxx12_Lock_policyE2EE10_M_releaseEv", COUNTED),
        ("_Z3fooIiEvT_.constprop.0", "foo<int>"),
        ("_ZZ4mainENKUliE_clEi", "main::'lambda'(int)::operator()"),
        ("_ZN12_GLOBAL__N_14stepEv", "step"),
        (
            "_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc",
            "std::operator<<<std::char_traits<char>>",
        ),
        ("_Znwm", "operator new"),
        (
            "_ZN4core3ptr25drop_in_place$LT$a..B$GT$17h0123456789abcdefE",
            "core::ptr::drop_in_place<a::B>",
        ),
        ("_RNvCs15kBYyAo9fc_7mycrate7example", "mycrate::example"),
        ("_ZN8__main__4workB2v1Ed", "work"),
        ("sweep.0.constprop.0", "sweep"),
        ("__heat_MOD_sweep._omp_fn.1", "heat::sweep"),
        ("memcpy@@GLIBC_2.14", "memcpy"),
        ("JS:*hot /home/a@b/x.js:1:13", "JS:*hot /home/a@b/x.js:1:13"),
        ("_Znonsense!", "_Znonsense!"),
    ],
)
def test_a_name_reads_as_written(symbol, name):
    assert readable(symbol) == name


@given(st.sampled_from(["", "_Z", "_ZN", "_R"]), st.text(min_size=1))
def test_any_name_stays_one(prefix, rest):
    assert readable(prefix + rest)


def test_a_long_name_loses_its_template_arguments_first():
    assert shortened(COUNTED) == "std::_Sp_counted_base<...>::_M_release"


def test_whose_code_it_is(tmp_path):
    own = ["/home/a/x.py", "/usr/src/app/x.py", "/opt/app/lib/x.c", "<string>", "/a/include/x.h"]
    installed = [
        "/usr/include/c++/12/bits/stl_vector.h",
        "/home/a/.venv/lib/python3.12/site-packages/numpy/x.py",
        "/home/a/.pyenv/versions/3.9/lib/python3.9/json/decoder.py",
        "<frozen importlib._bootstrap>",
        "/rustc/0123/library/core/src/x.rs",
    ]
    assert list(filter(ownership.is_own_source, own + installed)) == own
    (tmp_path / "env/conda-meta").mkdir(parents=True)
    own = ["/home/a/bin/sim", "/scratch/build/lib/libmine.so", "/home/a/libcalc.so"]
    installed = ["/usr/bin/gzip", "/sw/libopenblas.so.0", f"{tmp_path}/env/lib/libx.so", "[vdso]"]
    assert list(filter(ownership.is_own_module, own + installed)) == own


def test_runtimes():
    bindings = ["PMPI_Allreduce", "MPI_Allreduce", "mpi_allreduce_", "pmpi_allreduce_f08_"]
    assert set(map(mpi_call, bindings)) == {"MPI_Allreduce"}
    assert mpi_call("ompi_request_default_wait") is None
    libraries = ["libR.so", "liboctinterp.so.10.0.0", "perl", "python3.12", "libpython_utils.so"]
    assert list(map(interpreter_of, libraries)) == ["R", "Octave", "Perl", "Python", None]
