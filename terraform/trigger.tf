# Applies the user's own Terraform on each push. The trigger deploys nothing itself, so Terraform alone picks the release.

variable "trigger" {
  description = "Runs `terraform apply` in `folder` on each push to `branch`, after installing the npm packages if the module comes from node_modules. `repository` is one that is linked to Cloud Build (2nd gen), and `service_account` is the email of an account with the rights to apply."
  type = object({
    repository        = string
    service_account   = string
    branch            = optional(string, "main")
    folder            = optional(string, ".")
    terraform_version = optional(string, "1.15.5")
  })
  default = null

  validation {
    condition     = var.trigger == null || can(regex("^projects/[^/]+/locations/[^/]+/connections/[^/]+/repositories/[^/]+$", var.trigger.repository))
    error_message = "trigger.repository must look like projects/PROJECT/locations/REGION/connections/CONNECTION/repositories/NAME. Link the repository to Cloud Build first."
  }
  validation {
    condition     = var.trigger == null || can(regex("^[^@/:\\s]+@[^@/\\s]+\\.gserviceaccount\\.com$", var.trigger.service_account))
    error_message = "trigger.service_account must be a service account's email, such as deployer@PROJECT.iam.gserviceaccount.com."
  }
  validation {
    condition     = var.trigger == null || can(regex("^[^\\s~^:?*\\[\\\\]+$", var.trigger.branch))
    error_message = "trigger.branch must be one branch's name, such as main, and not a pattern."
  }
  validation {
    condition     = var.trigger == null || try(length(regexall("^$|^/|(^|/)\\.\\.(/|$)|\\$", var.trigger.folder)) == 0, false)
    error_message = "trigger.folder must be a path inside the repository, such as deploy/production, with no \"..\" or \"$\"."
  }
  validation {
    condition     = var.trigger == null || can(regex("^\\d+\\.\\d+\\.\\d+$", var.trigger.terraform_version))
    error_message = "trigger.terraform_version must be a full version, such as 1.15.5."
  }
}

resource "google_cloudbuild_trigger" "apply" {
  count = var.trigger == null ? 0 : 1

  project = local.project
  # A trigger must be in its repository's region.
  location        = split("/", var.trigger.repository)[3]
  name            = "${local.name}-apply"
  description     = "Runs terraform apply for ${local.name}"
  service_account = "projects/${local.project}/serviceAccounts/${var.trigger.service_account}"

  repository_event_config {
    repository = var.trigger.repository
    push {
      branch = "^${replace(var.trigger.branch, "/[.+(){}|$]/", "\\$0")}$"
    }
  }

  build {
    timeout = "5400s"

    # Neither image has both programs, and Terraform is a single static file.
    step {
      id         = "fetch-terraform"
      name       = "hashicorp/terraform:${var.trigger.terraform_version}"
      entrypoint = "cp"
      args       = ["/bin/terraform", "/tools/terraform"]
      volumes {
        name = "tools"
        path = "/tools"
      }
    }

    # Not the slim image, which has no git.
    step {
      id     = "install-package"
      name   = "node:24-bookworm"
      dir    = var.trigger.folder
      script = file("${path.module}/scripts/install.sh")
    }

    step {
      id     = "apply"
      name   = "gcr.io/google.com/cloudsdktool/cloud-sdk:slim"
      dir    = var.trigger.folder
      script = file("${path.module}/scripts/apply.sh")
      volumes {
        name = "tools"
        path = "/tools"
      }
    }

    options {
      logging     = "CLOUD_LOGGING_ONLY"
      worker_pool = local.build_pool
    }
  }

  depends_on = [google_project_service.apis]
}

output "trigger_id" {
  description = "The id of the Cloud Build trigger, if there is one."
  value       = one(google_cloudbuild_trigger.apply[*].trigger_id)
}
