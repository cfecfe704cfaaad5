# A GitHub Actions workflow for the repository that holds the manifests.
name: EMR plan
on:
  pull_request:
    paths: [prod/**]

permissions:
  contents: read
  id-token: write
  pull-requests: write

jobs:
  plan:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - run: pipx install git+https://git.example.com/tools/emr-reconciler.git@VERSION
      - run: emr-reconciler validate prod
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: arn:aws:iam::123456789012:role/emr-reconciler-plan
          aws-region: us-east-1
      - run: emr-reconciler plan prod --state s3://acme-emr/ledger --staging s3://acme-emr/staging --output markdown > plan.md
      # A plan that needs a person fails the check, and is the one most worth reading.
      - if: ${{ !cancelled() && hashFiles('plan.md') != '' }}
        run: gh pr comment "$NUMBER" --body-file plan.md --edit-last --create-if-none
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
