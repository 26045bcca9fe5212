# The files that a release is built from: what is deployed, and what builds it. Only these are hashed and uploaded, since
# state, settings and keys may lie beside them. sources.json lists them, for this file and for dev/pack.js, and names JSON
# files one by one, because a service account's key is JSON too. .gcloudignore holds the same list.
locals {
  source_root = "${path.module}/.."
  source_list = jsondecode(file("${path.module}/sources.json"))

  # npm never packs the lock file at a package's root, so the package has a copy of the sources in a folder.
  source_folder = fileexists("${local.source_root}/package-lock.json") ? "." : "dist/source"
  source_path   = "${local.source_root}/${local.source_folder}"

  # fileset takes its folder for a pattern too, and would find nothing in one with a bracket or a brace in its name.
  source_glob = replace(local.source_path, "/[\\[\\]{}*?]/", "\\$0")
  source_found = [
    for name in fileset(local.source_glob, "{${join(",", local.source_list.folders)}}/**/*.{${join(",", local.source_list.extensions)}}") :
    trimprefix(abspath("${local.source_glob}/${name}"), "${abspath(local.source_path)}/")
  ]

  source_files = sort(concat(
    [for name in local.source_list.files : name if fileexists("${local.source_path}/${name}")],
    # No source in a folder is hidden, but .env.ts may be.
    [for name in local.source_found : name if !strcontains(name, "/.")],
  ))

  # Git may change line endings on checkout. Where two modules have one source, Terraform drops .dockerignore from either
  # copy as it installs them. The image is the same without it, so the id must be too.
  source_hash = sha256(jsonencode({
    for name in local.source_files :
    name => sha256(replace(file("${local.source_path}/${name}"), "\r\n", "\n")) if name != ".dockerignore"
  }))
}
