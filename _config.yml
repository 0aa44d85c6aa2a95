title: The Amphibian book
author: the book's contributors
copyright: "2027"
only_build_toc_files: true
exclude_patterns: [_build, ".*", runs, data, "**.ipynb_checkpoints"]
execute:
  execute_notebooks: force
  timeout: 300
  stderr_output: remove
parse:
  myst_enable_extensions: [amsmath, colon_fence, dollarmath]
sphinx:
  extra_extensions: [sphinx.ext.autodoc, sphinx.ext.napoleon, sphinx_exercise, sphinx-mathjax-offline]
  recursive_update: true
  config:
    autodoc_typehints: none
    autodoc_member_order: bysource
    default_role: literal
    exercise_style: solution_follow_exercise # otherwise a link in its title swallows the tap
    html_css_files: [book.css]
    html_static_path: [book/static]
    html_theme_options:
      navbar_persistent: [] # otherwise the search box is doubled and the phone menu is dead
    myst_heading_anchors: 2
    nb_merge_streams: true
    nb_render_markdown_format: myst
