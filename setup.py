"""What setup.cfg cannot say: a package kept outside its parent's folder, and the start-up hook's .pth file."""

from pathlib import Path

from setuptools import Command, find_packages, setup
from setuptools.command.build import build


class BuildStartupHook(Command):
    """Puts the .pth file at the top of the wheel, from where it is installed into site-packages."""

    editable_mode = False  # setuptools sets it for an editable wheel

    def initialize_options(self) -> None:
        self.build_lib = None

    def finalize_options(self) -> None:
        self.set_undefined_options("build_py", ("build_lib", "build_lib"))

    def run(self) -> None:
        # An editable wheel discards the build folder and packs only the install folder.
        folder = self.get_finalized_command("install").install_lib if self.editable_mode else self.build_lib
        self.mkpath(folder)
        # .pth files run in order of name, and this one needs the "__editable__" one to have run.
        self.copy_file("nlg_optverify_hook/start.pth", str(Path(folder, "nlg_optverify_hook.pth")))


class BuildWithStartupHook(build):
    sub_commands = [*build.sub_commands, ("build_startup_hook", None)]  # noqa: RUF012


setup(
    packages=[*find_packages(include=["nlg_optverify*"]), "nlg_optverify.data"],
    package_dir={"nlg_optverify.data": "data"},
    cmdclass={"build": BuildWithStartupHook, "build_startup_hook": BuildStartupHook},
)
