"""Saving a rewritten TorchScript model with all else that its file held."""

import io
import re
import shutil
import zipfile
from typing import Any

import torch
from torch.jit.mobile import _get_model_bytecode_version

from shapeprop.errors import UsageError
from shapeprop.file_kinds import check_torchscript, opened, unzipped
from shapeprop.files import StrPath, check_torchscript_target, replacing, resolved

#: The records that torch writes from the module itself.
_OF_THE_MODULE = re.compile(
    r"(data|constants|bytecode)(\.pkl|/\d+)|code/.*|\.data/.*|version|byteorder"
    r"|mobile_debug_handles\.pkl|callstack_debug_map\.pkl|delegated_backends\.debug_pkl"
)
#: The end of a pickled storage's id: its device, and its length.
_DEVICE = re.compile(rb"X.\0\0\0([a-z]+(?::\d+)?)(?:q.|r.{4})(?:K.|M..|J.{4}|\x8a.{9})tQ", re.S)


def check_rewritable(source: StrPath, target: StrPath) -> None:
    """Raise `UsageError` if `save_in_place_of` would lose a file, or a part of one."""
    check_torchscript(source)
    check_torchscript_target(target)
    if resolved(source) != resolved(target):
        return
    with opened(source) as file, unzipped(file) as archive:
        records = _records_of(archive)
        for pickled in records.keys() & {"data.pkl", "constants.pkl"}:
            if devices := set(_DEVICE.findall(archive.read(records[pickled]))) - {b"cpu"}:
                raise UsageError(
                    f"will not replace {source}: its tensors are on {min(devices).decode()}, and "
                    "would be saved on the CPU; name another file"
                )


def save_in_place_of(source: StrPath, model: Any, target: StrPath) -> None:
    """Save `model`, which was made from `source`, in that file's format and with its records:
    extra files, traced inputs, and any that torch does not know."""
    with opened(source) as file, zipfile.ZipFile(file) as original:
        records = _records_of(original)
        # Saved to a path, the archive would take that file's name.
        saved = io.BytesIO()
        if "bytecode.pkl" in records:
            _save_for_mobile(model, saved, source, "mobile_debug_handles.pkl" in records)
        else:
            torch.jit.save(model, saved)
        with zipfile.ZipFile(saved, "a") as archive:
            written = _records_of(archive)
            root = archive.namelist()[0].partition("/")[0]
            archive.comment = original.comment
            for name, member in records.items():
                if name in written or _OF_THE_MODULE.fullmatch(name):
                    continue
                entry = zipfile.ZipInfo(f"{root}/{name}")
                entry.file_size = member.file_size
                with original.open(member) as data, archive.open(entry, "w") as copy:
                    shutil.copyfileobj(data, copy)
    with replacing(target, like=source) as temporary:
        temporary.write_bytes(saved.getbuffer())


def _save_for_mobile(model: Any, saved: io.BytesIO, source: StrPath, debug: bool) -> None:
    try:
        saved.write(model._save_to_buffer_for_lite_interpreter(_save_mobile_debug_info=debug))
        saved.seek(0)
        with opened(source) as file:
            old, new = map(_get_model_bytecode_version, (file, saved))
    except RuntimeError as error:
        reason = str(error).strip().partition("\n")[0]
        raise UsageError(f"cannot keep the mobile bytecode of {source}: {reason}") from error
    if old != new:
        raise UsageError(
            f"cannot keep the mobile bytecode of {source}: it has version {old}, and this torch "
            f"writes {new}; save the model again with torch.jit.load(PATH).save(NEW_PATH)"
        )


def _records_of(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """By name, without the folder in which torch puts them all."""
    root = archive.namelist()[0].partition("/")[0] + "/"
    return {
        member.filename.removeprefix(root): member
        for member in archive.infolist()
        if not member.is_dir()
    }
