"""droid-dataset push: a dataset's folder to the Hub."""

import dataclasses
from json import dumps
from pathlib import Path

from droid_data.commands.text import printable


def push(
    dir: Path,
    repo_id: str,
    /,
    public: bool = False,
    overwrite: bool = False,
    license: str | None = None,
    tags: list[str] | None = None,
    branch: str | None = None,
    subfolder: str | None = None,
    json: bool = False,
) -> None:
    """Upload a dataset to the Hub, privately unless --public, with its licence and credit.

    Args:
        dir: The dataset's folder. Hidden files are not uploaded.
        repo_id: owner/name on the Hub. It is created if it does not exist.
        public: Create a public repository, or agree to upload to one.
        overwrite: Replace a dataset that the repository already holds.
        license: The Hub's name for the licence, such as cc-by-4.0, of a dataset that states none.
        tags: Tags to add to the card.
        branch: Upload to this branch, not to main.
        subfolder: Put the dataset in this folder of the repository.
        json: Print the result as JSON.
    """
    from droid_data.writer import push_dataset

    upload = push_dataset(
        dir,
        repo_id,
        private=not public,
        overwrite=overwrite,
        license=license,
        tags=tags or (),
        branch=branch,
        subfolder=subfolder,
    )
    if json:
        print(dumps(dataclasses.asdict(upload), indent=2))
        return
    visibility = "private" if upload.private else "public"
    if public and upload.private:
        visibility += " as before; change that in its settings"
    licence = ", ".join(upload.licences) or "none named in the card"
    print(printable(f"Uploaded {upload.files:,} files to {upload.url} ({visibility}; licence: {licence})"))
