locals {
  # A repository's key cannot change, and Terraform cannot replace one under the same name.
  repository = join("-", concat([local.name], [for key in local.kms_keys : substr(sha256(key), 0, 8)]))

  own_repository = "projects/${local.project}/locations/${local.region}/repositories/${google_artifact_registry_repository.images.repository_id}"
}

resource "google_artifact_registry_repository" "images" {
  project       = local.project
  location      = local.region
  repository_id = local.repository
  kms_key_name  = local.kms_key
  format        = "DOCKER"
  description   = "Millrace's images"
  labels        = local.labels

  cleanup_policy_dry_run = false

  # Where a KEEP and a DELETE both match an image, it is kept.
  dynamic "cleanup_policies" {
    for_each = local.release[*]
    content {
      id     = "keep-running"
      action = "KEEP"
      condition {
        tag_state    = "TAGGED"
        tag_prefixes = [local.release]
      }
    }
  }

  cleanup_policies {
    id     = "keep-recent"
    action = "KEEP"
    most_recent_versions {
      keep_count = 20
    }
  }

  cleanup_policies {
    id     = "delete-old"
    action = "DELETE"
    condition {
      tag_state  = "ANY"
      older_than = "${90 * 24 * 3600}s"
    }
  }

  depends_on = [terraform_data.ready]
}
