# What earlier releases left in the state. Terraform forgets these, and changes nothing in Google Cloud.

# A job cannot be deleted, and only its author may read it.
removed {
  from = google_bigquery_job.alter_table
  lifecycle {
    destroy = false
  }
}

# The state has it as create_before_destroy, so destroying it would form a cycle with any new release.
removed {
  from = terraform_data.validation
  lifecycle {
    destroy = false
  }
}

# The same grants are now made under other keys. Destroying these would revoke them.
removed {
  from = google_secret_manager_secret_iam_member.reader
  lifecycle {
    destroy = false
  }
}

removed {
  from = google_project_iam_member.outside
  lifecycle {
    destroy = false
  }
}

removed {
  from = google_compute_subnetwork_iam_member.outside
  lifecycle {
    destroy = false
  }
}

removed {
  from = google_kms_crypto_key_iam_member.outside
  lifecycle {
    destroy = false
  }
}

removed {
  from = google_artifact_registry_repository_iam_member.outside
  lifecycle {
    destroy = false
  }
}

removed {
  from = google_storage_bucket_iam_member.outside
  lifecycle {
    destroy = false
  }
}
