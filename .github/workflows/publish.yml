name: Publish
on:
  push:
    tags: ["v*"]
  workflow_dispatch:
concurrency: publish
permissions:
  contents: read
jobs:
  site:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pages: write
      id-token: write
    environment: github-pages
    steps:
      - uses: actions/checkout@v7
      - uses: mamba-org/setup-micromamba@v3
      - run: make site
      - uses: actions/upload-pages-artifact@v5
        with:
          path: build/site
      - uses: actions/deploy-pages@v5
  colab-copies:
    # Colab opens notebooks from a branch, and the copies' badges point at these.
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v7
      - uses: mamba-org/setup-micromamba@v3
      - run: make student-branch colab-branch
      - run: git push --force origin student colab
