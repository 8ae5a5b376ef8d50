import pytest

from whyred.actions.forges.gitea import Gitea
from whyred.actions.forges.github import GitHub
from whyred.actions.forges.gitlab import GitLab
from whyred.actions.tickets.owners import file_of, owners_of
from whyred.settings.forges import ForgeSettings

GITHUB = r"""
# * @commented
*            @all
*.go         @go # @commented
/build/logs/ @logs
docs/*       @docs
apps/        @apps
**/data      @data
/apps/free
a/**/z.py    @deep @acme/team a@example.com
with\ space/ @space
"""
GITLAB = r"""
* @all
!vendor/
internal/t.py @internal
[Kernels][2] @gpu
/ops/
/ops/cpu/*.py @cpu @@maintainer
^[Docs]
/docs/** @docs
[KERNELS]
/ops/last.py @acme/ml/last
"""
GITEA = r"""
.*\\.go @go # @commented
ops/(a|b)/.* @acme/team
!ops/.* @others
( @invalid
with\ space\#1 @space
"""


@pytest.mark.parametrize(
    ("kind", "text", "path", "owners"),
    [
        (GitHub, GITHUB, "x/y.py", "@all"),
        (GitHub, GITHUB, "x/y.go", "@go"),
        (GitHub, GITHUB, "build/logs/x/y.go", "@logs"),
        (GitHub, GITHUB, "x/build/logs/y", "@all"),
        (GitHub, GITHUB, "docs/y", "@docs"),
        (GitHub, GITHUB, "docs/x/y", "@all"),
        (GitHub, GITHUB, "x/apps/y", "@apps"),
        (GitHub, GITHUB, "x/data/y/z", "@data"),
        (GitHub, GITHUB, "apps/free/y", ""),
        (GitHub, GITHUB, "a/z.py", "@deep @acme/team"),
        (GitHub, GITHUB, "a/b/c/z.py", "@deep @acme/team"),
        (GitHub, GITHUB, "with space/y", "@space"),
        (GitLab, GITLAB, "x/internal/t.py", "@internal"),
        (GitLab, GITLAB, "vendor/internal/t.py", ""),
        (GitLab, GITLAB, "ops/x/t.py", "@all @gpu"),
        (GitLab, GITLAB, "ops/cpu/t.py", "@all @cpu"),
        (GitLab, GITLAB, "ops/last.py", "@all @acme/ml/last"),
        (GitLab, GITLAB, "docs/y", "@all @docs"),
        (GitLab, GITLAB, "docs/x/y", "@all"),
        (Gitea, GITEA, "ops/a/t.go", "@go @acme/team"),
        (Gitea, GITEA, "x/ops/a/t.gox", "@others"),
        (Gitea, GITEA, "with space#1", "@others @space"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_each_forge_has_its_own_rules(kind, text, path, owners):
    settings = ForgeSettings(project="p", kind="github", repository="acme/ops", token_env="T")
    assert owners_of(kind(settings, None).parse_codeowners(text), [path]) == owners.split()


@pytest.mark.parametrize(
    ("selector", "suite", "path"),
    [
        ("tests/test_io.py::TestRead::test_a[x/y]", "tests.test_io.TestRead", "tests/test_io.py"),
        ("tests.test_io.TestRead::test_a", "tests.test_io.TestRead", "tests/test_io.py"),
        ("", "src\\cart.test.ts", "src/cart.test.ts"),
        ("github.com/acme/ops/v2/net/rpc -run ^TestA$", "", "net/rpc/package_test.go"),
        ("example.com/ops -run ^TestA$", "", "package_test.go"),
        ("shop.CartTest$Inner#adds", "shop.CartTest", "src/test/java/shop/CartTest.java"),
        ("", "//ops/kernels:add_test", "ops/kernels/BUILD"),
        ("Kernels.Add", "Kernels", ""),
    ],
)
def test_a_tests_file_follows_from_its_selector_or_suite(selector, suite, path):
    assert file_of(selector, suite, "acme/ops") == path
