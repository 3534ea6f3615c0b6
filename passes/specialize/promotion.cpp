#include "passes/specialize/promotion.h"

#include <ranges>

#include "passes/specialize/builder.h"
#include "passes/specialize/variables.h"

namespace shapeprop {
namespace {

bool storesMember(const jit::Node* node) {
  return node->kind() == c10::aten::_set_item || node->kind() == prim::SetAttr;
}

bool loadsMember(const jit::Node* node) {
  return node->kind() == c10::aten::__getitem__ || node->kind() == prim::GetAttr;
}

bool mayContain(const c10::Type& outer, const c10::Type& inner) {
  const auto isOrContains = [&](const c10::TypePtr& part) {
    return *part == inner || mayContain(*part, inner);
  };
  return outer.kind() == c10::TypeKind::AnyType || outer.kind() == c10::TypeKind::InterfaceType ||
         std::ranges::any_of(outer.containedTypes(), isOrContains);
}

/// Of one container, within one branch or loop.
class Promotion {
 public:
  Promotion(const Analysis& analysis, OperatorCache& operators, jit::Node* write, jit::Node* region)
      : analysis_(analysis),
        operators_(operators),
        graph_(*region->owningGraph()),
        container_(write->input(0)),
        region_(region) {}

  bool isPossible() {
    bool possible = true;
    for (jit::Block* block : region_->blocks()) {
      forEachNode(block, [&](jit::Node* node) {
        for (size_t i = 0; i < node->inputs().size(); ++i) possible = possible && allows(node, i);
        for (jit::Block* inner : node->blocks()) possible = possible && allowsResults(inner);
      });
      possible = possible && allowsResults(block);
    }
    return possible && std::ranges::count(region_->inputs(), container_) == 0;
  }

  void run() {
    {
      const InsertBefore here(region_);
      for (auto& [place, member] : members_) {
        member.current = member.key.isNone()
                             ? graph_.insertGetAttr(container_, place)
                             : graph_.insert(c10::aten::__getitem__, {container_, member.key});
        member.type = c10::unshapedType(member.current->type());
      }
    }
    rewrite(region_);
    const InsertBefore here(region_->next());
    for (const auto& [place, member] : members_) {
      if (member.key.isNone()) {
        graph_.insertNode(graph_.createSetAttr(container_, place, member.current));
      } else {
        graph_.insert(c10::aten::_set_item, {container_, member.key, member.current});
      }
    }
  }

 private:
  struct Member {
    /// None for an attribute.
    c10::IValue key;
    jit::Value* current = nullptr;
    c10::TypePtr type;
  };

  bool allowsResults(jit::Block* block) {
    return std::ranges::all_of(std::views::iota(size_t{0}, block->outputs().size()),
                               [&](size_t i) { return allows(block->return_node(), i); });
  }

  /// Whether this use cannot see that the container's own members lag behind the variables.
  bool allows(jit::Node* user, size_t position) {
    jit::Value* value = user->input(position);
    const bool isAccess = position == 0 && (loadsMember(user) || storesMember(user));
    if (value == container_) return user->kind() == c10::aten::len || (isAccess && note(user));
    if (*value->type() == *container_->type()) return isAnother(value);
    return !mayContain(*value->type(), *container_->type()) || isAccess ||
           user->kind() == prim::TupleUnpack;
  }

  bool isAnother(jit::Value* value) const {
    jit::Node* maker = value->node();
    const bool isNew =
        maker->kind() == prim::ListConstruct || maker->kind() == prim::DictConstruct ||
        maker->kind() == prim::CreateObject ||
        (maker->kind().is_aten() && operators_.find(maker).operands == aten::Operands::Tensors);
    if (isNew && maker->isAfter(container_->node())) return true;
    const ObjectId own = analysis_.findings.of(container_).id();
    const ObjectId other = analysis_.findings.of(value).id();
    return own != 0 && other != 0 && own != other &&
           !analysis_.map->heap().mayBeSameObject(own, other);
  }

  /// Notes the place of a load or a store. False unless it is fixed, and is sure to exist.
  bool note(jit::Node* access) {
    c10::IValue key;
    std::string place;
    if (access->kind() == prim::GetAttr || access->kind() == prim::SetAttr) {
      place = access->s(c10::attr::name);
    } else {
      key = jit::toIValue(access->input(1)).value_or(c10::IValue());
      const Fact& form = analysis_.findings.at(access, 0);
      if (form.is(Fact::Kind::Dict) && form.record().known && (key.isInt() || key.isString())) {
        const Fact held = key.isInt() ? Fact(Expr(key.toInt())) : Fact::string(key.toStringRef());
        if (!form.record().find(held)) return false;
      } else if (form.hasItems() && key.isInt()) {
        const int64_t length = std::ssize(form.items());
        if (key.toInt() < -length || key.toInt() >= length) return false;
        key = (key.toInt() + length) % length;
      } else {
        return false;
      }
      place = key.isInt() ? std::to_string(key.toInt()) : key.toStringRef();
    }
    places_[access] = place;
    if (storesMember(access)) members_[place].key = key;
    return loadsMember(access) || !access->hasUses();
  }

  void rewrite(jit::Node* node) {
    if (const auto place = places_.find(node); place != places_.end()) {
      const auto member = members_.find(place->second);
      places_.erase(place);
      if (member == members_.end()) return;
      if (storesMember(node)) {
        member->second.current = node->inputs().back();
      } else {
        node->output()->replaceAllUsesWith(member->second.current);
      }
      node->destroy();
      return;
    }
    std::set<std::string> stored;
    for (jit::Block* block : node->blocks()) {
      forEachNode(block, [&](jit::Node* inner) {
        if (storesMember(inner) && places_.contains(inner)) stored.insert(places_.at(inner));
      });
    }
    std::vector<Variable> variables;
    for (const std::string& place : stored)
      variables.push_back({&members_.at(place).current, members_.at(place).type});
    threadThrough(node, variables, [&](jit::Block* block) {
      for (jit::Node* inner : std::vector(block->nodes().begin(), block->nodes().end()))
        rewrite(inner);
    });
  }

  const Analysis& analysis_;
  OperatorCache& operators_;
  jit::Graph& graph_;
  jit::Value* container_;
  jit::Node* region_;
  std::unordered_map<jit::Node*, std::string> places_;
  /// Those that are stored to, by their places.
  std::map<std::string, Member> members_;
};

}  // namespace

bool promoteMembers(const Analysis& analysis, OperatorCache& operators) {
  const SymbolMap::Guard guard(analysis.map);
  std::set<std::pair<jit::Value*, jit::Node*>> tried;
  std::unordered_set<jit::Value*> chosen;
  std::vector<Promotion> promotions;
  for (jit::Node* write : allNodes(analysis.program.graph->block())) {
    if (!storesMember(write) || write->input(0)->type()->is_module()) continue;
    jit::Value* container = write->input(0);
    // From the inside out. The stores after one region are then in the next.
    for (jit::Node* region = write; !chosen.contains(container) &&
                                    region->owningBlock() != container->node()->owningBlock();) {
      region = region->owningBlock()->owningNode();
      if (region->kind() != prim::Loop && write->kind() != prim::SetAttr) continue;
      if (!tried.emplace(container, region).second) continue;
      Promotion promotion(analysis, operators, write, region);
      if (!promotion.isPossible()) continue;
      // Another promotion might remove the load that gives this container.
      if (loadsMember(container->node())) {
        promotion.run();
        return true;
      }
      chosen.insert(container);
      promotions.push_back(std::move(promotion));
    }
  }
  std::ranges::for_each(promotions, &Promotion::run);
  return !promotions.empty();
}

}  // namespace shapeprop
