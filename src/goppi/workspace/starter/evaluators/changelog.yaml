id: changelog_has_unreleased
type: rule
rules:
  - files:
      CHANGELOG.md:
        required_sections: Unreleased
